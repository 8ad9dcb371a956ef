"""The rules on how a tokenizer fits the rows of the model's embedding."""

from vocabdb.check.context import RuleContext
from vocabdb.evidence import Evidence

# Real padding reaches about 2.5% (DeepSeek-V2: 100,002 ids in 102,400 rows).
LARGE_SHARE = 0.1
# A small vocabulary that is padded to this multiple can leave any share of its rows empty.
_PADDING_MULTIPLE = 128


def spare_rows(context: RuleContext) -> int:
    """Return how many embedding rows lie past the tokenizer's highest id, or 0 if the row count is unknown.

    Whisper's rows for timestamps are not spare, though its older tokenizers have no tokens for them.
    """
    spare = max(0, (context.model_files.embedding_rows or 0) - context.tokenizer.highest_id - 1)
    return 0 if spare == context.kind.timestamps else spare


def is_mostly_another_vocabulary(context: RuleContext) -> bool:
    rows = context.model_files.embedding_rows or 0
    spare = spare_rows(context)
    is_padding = spare < _PADDING_MULTIPLE and rows % 8 == 0
    return spare > rows * LARGE_SHARE and not is_padding and not keeps_rows_for_codes(context)


def keeps_rows_for_codes(context: RuleContext) -> bool:
    return context.model_files.config.has_other_modalities and not context.kind.transcribes


def rows_evidence(context: RuleContext) -> Evidence:
    model_files = context.model_files
    tokenizer = context.tokenizer
    return {"rows": model_files.embedding_rows, "file": model_files.rows_source, "highest_id": tokenizer.highest_id}
