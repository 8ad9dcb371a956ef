"""An added token is not recognised in running text.

With `normalized: true`, the normalizer is applied to the token too. A normalizer that prepends `▁` turns `<|end|>` into
`▁<|end|>`, which matches only after a space, so `done<|end|>` is cut into plain pieces. A fine-tune on such text never
sees its own stop token. A token that is spelled with `▁` can fail whatever the flag says, so each token, and the
proposed fix, is judged by encoding a text that holds it.

Healthy look-alike: NeoX's runs of spaces, which NFC leaves alone. Where only the base model's own control tokens are
affected and no template spells them, as in Llama 2, it is a note: those are inserted by id.
"""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import set_flags
from vocabdb.edits.draft import Edit
from vocabdb.encode.engines import Encoder, build_skeleton
from vocabdb.text import counted, quoted
from vocabdb_ingest import LayerToken, Tokenizer


@rule(
    no_repair="Other tokens overlap these, and new names need training.",
    repairs=("ids", "decode", "special-ids"),
)
def added_token_unmatched(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    suspects = [token for token in tokenizer.added_tokens if token.normalized or _has_mark(token)]
    if not suspects or not tokenizer.states_pipeline:
        return
    unmatched = _unmatched(suspects, context.skeleton)
    written = [token for token in unmatched if _is_written_in_text(token, context)]
    if shown := written or unmatched:
        example = next((token for token in shown if token.id in context.stop_ids), shown[0])
        text = _in_running_text(example)
        fix, repair = _fix(example, shown, tokenizer)
        yield finding(
            "warning" if written else "note",
            f"{counted(len(shown), 'added token')} can go unrecognised next to other text: "
            f"{quoted(text)} is encoded without the token {token_list([example])}.",
            hurts="Anyone who writes these tokens into text, as chat templates and training data do.",
            fix=fix,
            evidence=token_evidence(shown) | {"text": text},
            edit=repair,
        )


def _has_mark(token: LayerToken) -> bool:
    """Return whether an added token is spelled with a stand-in for a space, such as `▁`."""
    return token.kind == "added" and token.bytes != token.token.encode()


def _unmatched(suspects: list[LayerToken], encoder: Encoder) -> list[LayerToken]:
    encoded = encoder.encode_each([_in_running_text(token) for token in suspects])
    cut_out = {token.id for token in encoder.tokenizer.added_tokens if token.kind != "unknown"}
    # If another added token matches instead, the two are equal after normalising, which does no harm.
    pairs = zip(suspects, encoded, strict=True)
    missed = [token for token, ids in pairs if token.id not in ids and cut_out.isdisjoint(ids)]
    # A token that is not normalized and is also in the base vocabulary is left to the merges.
    return [token for token in missed if token.normalized or not token.in_model]


def _fix(token: LayerToken, tokens: list[LayerToken], tokenizer: Tokenizer) -> tuple[str, Edit | None]:
    fixes = {
        'Set "normalized" to false on them': token.token,
        'Spell them with a space in place of each ▁, and set "normalized" to false,': token.bytes.decode(),
    }
    for fix, content in fixes.items():
        changed = msgspec.structs.replace(token, token=content, normalized=False)
        layer = tuple(changed if other is token else other for other in tokenizer.layer)
        if token.id in build_skeleton(replace(tokenizer, layer=layer)).encode(_in_running_text(token)):
            caveat = "If they were also split in training, their embeddings are untrained."
            spellings = {t.token: t.token if content == token.token else t.bytes.decode() for t in tokens}
            flags = {old: {"content": new, "normalized": False} for old, new in spellings.items()}
            return f"{fix} in tokenizer.json and tokenizer_config.json. {caveat}", set_flags(flags)
    return "Take them out, or add them again under names that no other token overlaps.", None


def _is_written_in_text(token: LayerToken, context: RuleContext) -> bool:
    """Return whether `token` must be recognised inside text, because users or the chat template spell it out.

    A base model's own BOS, EOS and unknown token are inserted by id, so they count only if a chat template writes them,
    or if a trainer appends them to a text.
    """
    roles = (context.model_files.role(role) for role in ("bos", "eos", "unk"))
    is_control = token.kind == "unknown" or any(claim and claim.id == token.id for claim in roles)
    is_control = is_control or token.token in ("<s>", "</s>")
    is_in_chat = context.conversation is not None and token.token in context.conversation.text[1:]
    is_appended = (
        "training" in context.options.uses and token.id in context.stop_ids
    )  # trainers join a text and its EOS
    return is_in_chat or is_appended or not (token.in_model and is_control)


def _in_running_text(token: LayerToken) -> str:
    text = token.bytes.decode()
    return f"one {text} two" if token.single_word else f"one{text} two"
