"""How a tokenizer's ids compare with the embedding's rows, for the three rules that ask."""

from vocabdb.rules._subject import Subject

# Real padding reaches about 2.5% (DeepSeek-V2: 100,002 ids in 102,400 rows).
LARGE_SHARE = 0.1
# A small vocabulary that is padded to this multiple can leave any share of its rows empty.
_PADDING_MULTIPLE = 128


def spare_rows(subject: Subject) -> int:
    """Rows past the highest id; none if the rows are unknown."""
    return max(0, (subject.bundle.embedding_rows or 0) - subject.tokenizer.highest_id - 1)


def is_mostly_another_vocabulary(subject: Subject) -> bool:
    rows, spare = subject.bundle.embedding_rows or 0, spare_rows(subject)
    is_padding = spare < _PADDING_MULTIPLE and rows % 8 == 0
    return spare > rows * LARGE_SHARE and not is_padding and not subject.bundle.config.has_other_modalities


def rows_evidence(subject: Subject) -> dict[str, int | str | None]:
    bundle, tokenizer = subject.bundle, subject.tokenizer
    return {"rows": bundle.embedding_rows, "file": bundle.rows_source, "highest_id": tokenizer.highest_id}
