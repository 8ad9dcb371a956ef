"""The embedding has more rows than the tokenizer has ids.

Padding to a round size is normal, and a note: samplers must only be ready for an id that decodes to nothing.
An odd number of spare rows suggests that tokens were added in training and the tokenizer was not saved: a warning.

Healthy look-alike: Qwen2.5 has 151,665 ids in 152,064 rows, and Phi-3 has 32,011 in 32,064.
"""

from collections.abc import Iterator

from vocabdb.display import counted
from vocabdb.rules._rows import is_mostly_another_vocabulary, rows_evidence, spare_rows
from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = (
    "Vocab size mismatch",
    "size mismatch for",
    "piece id is out of range",
    "expected str instance, NoneType",
)


def check(subject: Subject) -> Iterator[Report]:
    spare, config = spare_rows(subject), subject.bundle.config
    if not spare or is_mostly_another_vocabulary(subject):
        return
    rows = subject.bundle.embedding_rows or 0
    is_round = rows % 8 == 0 or rows % 100 == 0
    facts = (
        f"The embedding has {rows:,} rows ({subject.bundle.rows_source}), {spare:,} more than there are ids"
    )
    if is_round or config.has_other_modalities or config.has_custom_code:
        yield Report(
            "note",
            f"{facts}: {'padding' if is_round else 'rows that the model uses in its own way'}.",
            hurts="Samplers and converters that expect a token for every row.",
            fix=f"Mask the logits from id {rows - spare} on, and size tables by the rows.",
            evidence=rows_evidence(subject),
        )
    else:
        yield Report(
            "warning",
            f"{facts}. That is no round size, so {counted(spare, 'added token')} may have been lost.",
            hurts="Anyone whose prompt needs those tokens, and decoders when the model generates one.",
            fix="Get the tokenizer that training saved, with its added_tokens.json or tokenizer_config.json.",
            evidence=rows_evidence(subject),
        )
