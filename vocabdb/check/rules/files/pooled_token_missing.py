"""An embedding model pools a position that does not hold the token which it was trained on.

1_Pooling/config.json says whether the first token's vector stands for a text, or the last one's. The first must be the
CLS token, also in a padded batch, so padding goes on the right. The last is nearly always an EOS that the tokenizer
appends. Where the files disagree on that EOS, `wrapping-mismatch` advises keeping it.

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
from vocabdb_ingest import POOLING_CONFIG, TOKENIZER_CONFIG

_HURTS = "Everyone who embeds a text: the vector is that of another token."


@rule(
    error_texts=("embeddings change with the batch", "last token pooling"),
    symptoms=(
        "embeddings change with the batch",
        "a text embeds differently alone and in a batch",
        "poor retrieval or similarity scores",
        "left padding",
    ),
    repairs=("bos-eos", "padding"),
)
def pooled_token_missing(context: RuleContext) -> Iterator[Finding]:
    before, after = context.tokenizer.pipeline.bos_and_eos()
    first = context.model_files.role("cls")
    file = context.model_files.primary.name
    if context.pooling == "first" and context.sides.tokenizer_config.get("padding_side") == "left":
        yield finding(
            "error",
            f"{POOLING_CONFIG} pools the first token, and {TOKENIZER_CONFIG} pads on the left, "
            "so in a batch the shorter texts get the vector of a pad token.",
            _HURTS,
            f'Set "padding_side" to "right" in {TOKENIZER_CONFIG}.',
            {"file": TOKENIZER_CONFIG, "key": "padding_side"},
            set_options({"padding_side": "right"}),
        )
    if context.pooling == "first" and not before and first and first.token and first.id is not None:
        yield finding(
            "warning",
            f"{POOLING_CONFIG} pools the first token, and nothing puts {quoted(first.token)} ({first.id}) there.",
            _HURTS,
            f"Add it to the post-processor in {file}.",
            {"file": file, "key": "post_processor", "ids": [first.id]},
            set_bos_and_eos(file, ([first.id], after)),
        )
    if context.pooling == "last" and not after and not context.model_files.config.add_eos_token:
        yield finding(
            "note",
            f"{POOLING_CONFIG} pools the last token, and nothing appends an EOS, so that is the text's own last token.",
            "Everyone who embeds a text, if the model was trained with an EOS there, as most are.",
            "See in the model's card whether its examples append one. If so, add it to the post-processor.",
            {"file": file, "key": "post_processor"},
        )
