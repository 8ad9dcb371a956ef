"""tokenizer.json was saved with truncation or padding switched on.

transformers resets both on each call, but the tokenizers library, and every engine built on it, applies them
unasked. Long prompts are silently cut, and short ones grow pad tokens. Padding alone loses no text, so it is a note.

Healthy look-alike: sentence-embedding models ship it on purpose. It still cuts text.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.stages import set_fields
from vocabdb.evidence import Evidence


@rule(
    error_texts=(
        "truncated",
        "always returns 512 tokens",
        "always returns 128 tokens",
        "Token indices sequence length",
        "input is cut",
        "always the same length",
    ),
    symptoms=(
        "long input is silently cut",
        "every encoding has the same length",
        "unexpected pad tokens",
    ),
    repairs=("padding",),
)
def saved_truncation(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("tokenizer.json"):
        saved: Evidence = {}
        for stage in tokenizer.pipeline.stages:
            if stage.stage == "truncation":
                saved["truncation"] = stage.config
            elif stage.stage == "padding":
                saved["padding"] = stage.config
        effects = []
        if "truncation" in saved:
            effects.append(f"cuts every text at {saved['truncation'].get('max_length')} tokens")
        if "padding" in saved:
            strategy = saved["padding"].get("strategy")
            length = strategy.get("Fixed") if isinstance(strategy, dict) else None
            effects.append(f"pads to {length} tokens" if length else "pads a batch to its longest text")
        if effects:
            yield finding(
                "warning" if "truncation" in saved else "note",
                f"{file.name} {' and '.join(effects)}.",
                hurts="Anyone who loads it with the tokenizers library, or an engine that does.",
                fix='Set "truncation" and "padding" to null, or call no_truncation() and no_padding().',
                evidence={"file": file.name, **saved},
                edit=set_fields(file.name, dict.fromkeys(saved)),
            )
