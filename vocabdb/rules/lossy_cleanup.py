"""`clean_up_tokenization_spaces` is on for a BPE model.

The clean-up deletes the space before punctuation and contractions. That suits WordPiece, which has lost the real
spaces. A BPE model has kept them, so its decoded text changes: `x != y` becomes `x!= y`.

Healthy look-alike: WordPiece, and BPE with word-boundary marks.
"""

from collections.abc import Iterator

from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = ("clean_up_tokenization_spaces", "space before punctuation")


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    if (
        subject.bundle.config.clean_up_tokenization_spaces
        and tokenizer.algorithm == "BPE"
        and tokenizer.scheme.is_exact
    ):
        yield Report(
            "warning",
            "tokenizer_config.json has clean_up_tokenization_spaces on, so 'x != y' decodes as 'x!= y'.",
            hurts="Anyone who decodes code or exact text with a transformers release that obeys it, as 4 does.",
            fix='Set "clean_up_tokenization_spaces" to false.',
            evidence={"file": "tokenizer_config.json", "text": "x != y", "decoded": "x!= y"},
        )
