"""`clean_up_tokenization_spaces` is on for a BPE model.

The clean-up deletes the space before punctuation and contractions. That suits WordPiece, which has lost the
real spaces. A BPE model has kept them, so its decoded text changes: `x != y` becomes `x!= y`.

Healthy look-alike: WordPiece, and BPE with word-boundary marks.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding

ERROR_TEXTS = ("clean_up_tokenization_spaces", "space before punctuation")


def check(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    keeps_spaces = tokenizer.algorithm == "BPE" and tokenizer.scheme.is_exact
    if keeps_spaces and context.model_files.config.clean_up_tokenization_spaces:
        yield finding(
            "warning",
            "tokenizer_config.json has clean_up_tokenization_spaces on, so 'x != y' decodes as 'x!= y'.",
            hurts="Anyone who decodes code or exact text with transformers 4, which obeys it.",
            fix='Set "clean_up_tokenization_spaces" to false.',
            evidence={"file": "tokenizer_config.json", "text": "x != y", "decoded": "x!= y"},
        )
