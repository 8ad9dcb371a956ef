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
from vocabdb.errors import UsageError
from vocabdb.text import quoted
from vocabdb_ingest import TOKENIZER_CONFIG, LayerToken

# Patterns for the names of tokens that no text holds, the best choice for a pad token first.
_SPARE = (
    r"(?i)\W+(\w+_)?pad(_id|ding)?\W+|.*▁pad▁.*",
    r"(?i).*(reserved|unused|dummy|placeholder|extra_|control_|special_).*",
)
_OF_MEDIA = re.compile("(?i)image|video|vision|audio|img")


@rule(
    no_repair="No special token is unused, and a new one needs a row in the weights.",
    repairs=("special-ids",),
)
def pad_is_eos(context: RuleContext) -> Iterator[Finding]:
    pad = context.model_files.role("pad")
    if context.options.pad_token is not None:
        yield from _as_asked(context.options.pad_token, context)
        return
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
            edit=_pad_with(spare.token, spare.id, context) if spare else None,
        )


def _as_asked(name: str, context: RuleContext) -> Iterator[Finding]:
    """Yield the finding by which `fix --pad-token` sets the pad token, unless it is that one already."""
    token_id = context.tokenizer.id_of(name)
    pad = context.model_files.role("pad")
    if token_id is None or (pad and pad.id == token_id):
        return
    if token_id in context.stop_ids or token_id >= (context.model_files.embedding_rows or token_id + 1):
        why = "generation stops at it" if token_id in context.stop_ids else "the embedding has no row for it"
        raise UsageError(f"--pad-token {quoted(name)}: {why}; name another token")
    old = quoted(pad.token) if pad and pad.token else "not set"
    yield finding(
        "warning",
        f"The pad token is {old}, where --pad-token asks for {quoted(name)}.",
        hurts="Fine-tuners who pad with the token that they asked for.",
        fix=f"Pad with {quoted(name)}.",
        evidence={"file": pad.claimed_by if pad else TOKENIZER_CONFIG, "ids": [token_id], "tokens": [name]},
        edit=_pad_with(name, token_id, context),
    )


def _unused_token(context: RuleContext) -> LayerToken | None:
    """Return a special token that could become the pad token, or None. It has an embedding row and is in no template.

    A name such as `<pad>` or `<|reserved_0|>` is preferred, then an `<|endoftext|>` that no chat holds, and then
    the last of the others.
    """
    files = context.model_files
    free = _free_tokens(context)
    spare = [token for pattern in _SPARE for token in free if re.fullmatch(pattern, token.token)]
    idle = [token for token in free if context.turn_ends and token.token in ("<|endoftext|>", "<|end_of_text|>")]
    claimed = {*context.stop_ids, *(claim.id for claim in files.claims)}
    unclaimed = [token for token in free if token.id not in claimed]
    return next(iter([*spare, *idle, *unclaimed[::-1]]), None)


def _free_tokens(context: RuleContext) -> list[LayerToken]:
    files = context.model_files
    taken = {claim.id for claim in files.claims if not claim.by_id and claim.role != "pad"}
    written = "".join(cell.rendering.text for cell in context.study.cells)
    return [
        token
        for token in context.tokenizer.added_tokens
        if token.special and token.id not in taken and token.id < (files.embedding_rows or context.tokenizer.size)
        if not context.in_template(token.token) and token.token not in written and not _OF_MEDIA.search(token.token)
    ]


def _pad_with(token: str, token_id: int, context: RuleContext) -> Edit:
    """Return the edit that makes `token` the pad token, both by name and in each `pad_token_id`.

    The id in config.json must change too, since training never updates the embedding row of that id.
    """
    by_id = [claim for claim in context.model_files.claims if claim.role == "pad" and claim.by_id]
    named = None if context.tokenizer.is_self_contained else set_role_token("pad", token)
    return together(named, *(set_role_id(claim, token_id) for claim in by_id))
