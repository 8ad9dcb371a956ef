"""An embedding model or a classifier pools a position that does not hold the token which it was trained on.

Whether the first token's vector stands for a text, or the last one's, is in 1_Pooling/config.json or in a GGUF's
`pooling_type`; a classifier of BERT's kind takes the first. That must be the CLS token, also in a padded batch, so
padding goes on the right. The last is nearly always an EOS that the tokenizer appends. Without one it is a note, since
some models' examples append it by hand, and a warning in a GGUF, which servers are given plain text for. Where the
files disagree on that EOS, `wrapping-mismatch` advises keeping it.

Healthy look-alike: mean pooling, and last-token pooling under either side of padding, since the attention mask finds
the last token.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.edits.stages import set_bos_and_eos
from vocabdb.text import quoted
from vocabdb_ingest import TOKENIZER_CONFIG

_HURTS = "Everyone who embeds or classifies a text: the vector is that of another token."


@rule(repairs=("bos-eos", "padding"))
def pooled_token_missing(context: RuleContext) -> Iterator[Finding]:
    if context.pooling is None:
        return
    if context.pooling.token == "first":
        yield from _first_token(context.pooling.file, context)
    else:
        yield from _last_token(context.pooling.file, context)


def _first_token(source: str, context: RuleContext) -> Iterator[Finding]:
    if context.sides.tokenizer_config.get("padding_side") == "left":
        yield finding(
            "error",
            f"By {source} the model pools the first token, and {TOKENIZER_CONFIG} pads on the left, "
            "so in a batch the shorter texts get the vector of a pad token.",
            _HURTS,
            f'Set "padding_side" to "right" in {TOKENIZER_CONFIG}.',
            {"file": TOKENIZER_CONFIG, "key": "padding_side"},
            set_options({"padding_side": "right"}),
        )
    before, after = context.tokenizer.pipeline.bos_and_eos()
    first = _token_for(context, "cls", "bos")
    file = context.model_files.primary.name
    if first and not before and not context.tokenizer.settings.cannot_encode:
        yield finding(
            "warning",
            f"By {source} the model pools the first token, and nothing puts {quoted(first[0])} ({first[1]}) there.",
            _HURTS,
            _how_to_add("bos", context),
            {"file": file, "key": "post_processor", "ids": [first[1]]},
            set_bos_and_eos(file, ([first[1]], after)),
        )


def _last_token(source: str, context: RuleContext) -> Iterator[Finding]:
    before, after = context.tokenizer.pipeline.bos_and_eos()
    if after or context.model_files.config.add_eos_token:
        return
    file = context.model_files.primary.name
    last = _token_for(context, "eos") if context.tokenizer.format == "gguf" else None
    yield finding(
        "warning" if last else "note",
        f"By {source} the model pools the last token, and nothing appends an EOS, so that is the text's own.",
        "Everyone who embeds a text, if the model was trained with an EOS there, as most are.",
        f"See in the model's card whether its examples append one. If so: {_how_to_add('eos', context)}",
        {"file": file, "key": "post_processor"},
        set_bos_and_eos(file, (before, [last[1]])) if last else None,
    )


def _token_for(context: RuleContext, *roles: str) -> tuple[str, int] | None:
    """Return the name and the id of the token that has the first of `roles`, or else of a `[CLS]` that has none."""
    for claim in filter(None, map(context.model_files.role, roles)):
        if claim.token and claim.id is not None:
            return claim.token, claim.id
    token_id = context.tokenizer.id_of("[CLS]") if "cls" in roles else None
    return None if token_id is None else ("[CLS]", token_id)


def _how_to_add(role: str, context: RuleContext) -> str:
    if context.tokenizer.format == "gguf":
        return f"Set tokenizer.ggml.add_{role}_token to true."
    return f"Add it to the post-processor in {context.model_files.primary.name}."
