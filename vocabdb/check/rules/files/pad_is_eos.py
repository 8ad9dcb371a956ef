"""The pad token is also the token that ends an answer, or the only stop token.

This is harmless at inference. In training, a collator that masks the pad id masks every such token too, and the
fine-tune never learns to stop. A second stop id does not help, since no answer ends with it. trl masks by position, and
is not hurt. So it is a note, and a warning under `--use training`.

Healthy look-alike: a model with no pad token, and one that pads with a stop token that no chat holds.
"""

import re
from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import raised
from vocabdb.edits.configs import set_role_id, set_role_token
from vocabdb.edits.draft import Edit, together
from vocabdb.text import quoted
from vocabdb_ingest import LayerToken

# Patterns for the names of tokens that no text holds, the best choice for a pad token first.
_SPARE = (
    r"(?i)\W+(\w+_)?pad(_id|ding)?\W+|.*▁pad▁.*",
    r"(?i).*(reserved|unused|dummy|placeholder|extra_|control_|special_).*",
)
_OF_MEDIA = re.compile("(?i)image|video|audio|img")


@rule(
    error_texts=(
        "pad token is same as eos token",
        "never stops generating",
        "does not stop",
        "Asking to pad but the tokenizer does not have a padding token",
        "The pad_token_id and eos_token_id values of this tokenizer are identical",
        "Setting `pad_token_id` to `eos_token_id`",
        "never learns to stop",
    ),
    symptoms=(
        "after fine-tuning the model never generates EOS and does not stop",
        "EOS is masked out of the labels",
    ),
    no_repair="No special token is unused, and a new one needs a row in the weights.",
)
def pad_is_eos(context: RuleContext) -> Iterator[Finding]:
    pad = context.model_files.role("pad")
    if pad is None or pad.id is None or not pad.token:
        return
    ends_turn = pad.id in [token.id for token in context.turn_ends[-1:]]
    if ends_turn or context.stop_ids == {pad.id}:
        is_learned = context.generates and (ends_turn or not context.turn_ends)
        spare = _unused_token(context)
        role = "the token that ends an answer" if ends_turn else "the only stop token"
        yield finding(
            raised(context, "training") if is_learned else "note",
            f"{quoted(pad.token)} ({pad.id}) is both the pad token and {role}.",
            hurts="Fine-tuners whose collator masks the pad id: the model never learns to stop. trl's does not.",
            fix=f"Pad with {quoted(spare.token) if spare else 'another token'}, or mask by the attention mask.",
            evidence={"file": pad.claimed_by, "ids": [pad.id], "tokens": [pad.token]},
            edit=_pad_with(spare, context) if spare else None,
        )


def _unused_token(context: RuleContext) -> LayerToken | None:
    """Return a special token that could become the pad token, or None. It has an embedding row and is in no template.

    A name such as `<pad>` or `<|reserved_0|>` is preferred, and then an `<|endoftext|>` that no chat holds.
    """
    files = context.model_files
    taken = {claim.id for claim in files.claims if not claim.by_id and claim.role != "pad"}
    written = "".join(cell.rendering.text for cell in context.study.cells)
    free = [
        token
        for token in context.tokenizer.added_tokens
        if token.special and token.id not in taken and token.id < (files.embedding_rows or context.tokenizer.size)
        if not context.in_template(token.token) and token.token not in written and not _OF_MEDIA.search(token.token)
    ]
    spare = [token for pattern in _SPARE for token in free if re.fullmatch(pattern, token.token)]
    idle = [token for token in free if context.turn_ends and token.token in ("<|endoftext|>", "<|end_of_text|>")]
    return next(iter([*spare, *idle]), None)


def _pad_with(token: LayerToken, context: RuleContext) -> Edit:
    """Return the edit that makes `token` the pad token, both by name and in each `pad_token_id`.

    The id in config.json must change too, since training never updates the embedding row of that id.
    """
    by_id = [claim for claim in context.model_files.claims if claim.role == "pad" and claim.by_id]
    named = None if context.tokenizer.is_self_contained else set_role_token("pad", token.token)
    return together(named, *(set_role_id(claim, token.id) for claim in by_id))
