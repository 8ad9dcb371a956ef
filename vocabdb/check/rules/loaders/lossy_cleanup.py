"""`clean_up_tokenization_spaces` is on for a BPE model.

The clean-up deletes the space before punctuation and contractions. That suits WordPiece, which has lost the real
spaces. A BPE model has kept them, so its decoded text changes: `x != y` becomes `x!= y`. Only transformers 4 does
this, so it is a note, and a warning if `--for` names that release.

Healthy look-alike: WordPiece, and BPE with word-boundary marks.
"""

import re
from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.text import quoted

_CLEANED = re.compile(r" ([.?!,]|n't|'m|'s|'ve|'re)")
_TEXTS = ("x != y", "a , b", "A . B")


@rule(repairs=("decode",))
def lossy_cleanup(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    named = context.transformers.named
    keeps_spaces = tokenizer.algorithm == "BPE" and tokenizer.scheme.is_exact
    is_obeyed = not named or any(loader.version.major < 5 for loader in named)
    if not (keeps_spaces and is_obeyed and context.model_files.config.clean_up_tokenization_spaces):
        return
    for text in _TEXTS:
        decoded = context.skeleton.decode(context.skeleton.encode(text))
        if decoded.strip() == text and (cleaned := _CLEANED.sub(r"\1", decoded)) != decoded:
            yield finding(
                "warning" if named else "note",
                "tokenizer_config.json has clean_up_tokenization_spaces on, "
                f"so in transformers 4 {quoted(text)} decodes as {quoted(cleaned)}.",
                hurts="Anyone who decodes code or exact text with transformers 4.",
                fix='Set "clean_up_tokenization_spaces" to false in tokenizer_config.json.',
                evidence={"file": "tokenizer_config.json", "text": text, "decoded": cleaned},
                edit=set_options({"clean_up_tokenization_spaces": False}),
            )
            return
