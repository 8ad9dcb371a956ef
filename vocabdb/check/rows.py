"""How a tokenizer's ids compare with the embedding's rows, for the three rules that ask."""

from vocabdb.check.context import RuleContext

# Real padding reaches about 2.5% (DeepSeek-V2: 100,002 ids in 102,400 rows).
LARGE_SHARE = 0.1
# A small vocabulary that is padded to this multiple can leave any share of its rows empty.
_PADDING_MULTIPLE = 128
# Their configs speak of audio, but it never passes through the token embedding.
_TRANSCRIBERS = ("whisper", "speech_to_text", "moonshine")


def spare_rows(context: RuleContext) -> int:
    """Rows past the highest id; none if the rows are unknown."""
    return max(0, (context.model_files.embedding_rows or 0) - context.tokenizer.highest_id - 1)


def is_mostly_another_vocabulary(context: RuleContext) -> bool:
    rows, spare = context.model_files.embedding_rows or 0, spare_rows(context)
    is_padding = spare < _PADDING_MULTIPLE and rows % 8 == 0
    return spare > rows * LARGE_SHARE and not is_padding and not keeps_rows_for_codes(context)


def keeps_rows_for_codes(context: RuleContext) -> bool:
    config = context.model_files.config
    return config.has_other_modalities and config.model_type not in _TRANSCRIBERS


def rows_evidence(context: RuleContext) -> dict[str, int | str | None]:
    model_files, tokenizer = context.model_files, context.tokenizer
    return {"rows": model_files.embedding_rows, "file": model_files.rows_source, "highest_id": tokenizer.highest_id}
