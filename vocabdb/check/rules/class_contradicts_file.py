"""tokenizer_config.json names a Llama class, but tokenizer.json is byte-level.

transformers 4 runs the file as it stands. transformers 5 takes only the vocabulary and merges, and rebuilds
the pipeline for the class: it looks for `▁` where the file has `Ġ`, so spaces vanish or come out as `Ġ`.
AutoTokenizer in 5.27 notices and overrides the class; loading by the class itself does not.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding

ERROR_TEXTS = ("Ġ", "Ċ")


def check(context: RuleContext) -> Iterator[Finding]:
    config = context.model_files.config
    name = config.tokenizer_class or ""
    if not name.startswith(("LlamaTokenizer", "CodeLlamaTokenizer")) or config.has_custom_code:
        return
    for file, tokenizer in context.vocabulary_files("tokenizer.json"):
        if tokenizer.scheme.byte_level:
            yield finding(
                "warning",
                f"tokenizer_config.json names the class {name}, which spells a space ▁, "
                f"but {file.name} is ByteLevel and spells it Ġ.",
                hurts="transformers 5, wherever it obeys the class: it drops spaces, and decodes to Ġ and Ċ.",
                fix='Set "tokenizer_class" to "PreTrainedTokenizerFast".',
                evidence={"files": ["tokenizer_config.json", file.name], "tokenizer_class": name},
            )
