"""tokenizer.json was saved with truncation or padding switched on.

transformers resets both on each call, but the tokenizers library, and every engine built on it, applies them
unasked. Long prompts are silently cut, and short ones grow pad tokens. Padding alone loses no text, so it is a note.

Healthy look-alike: a cut at the model's own limit, past which it could not take the text anyway. That is a note.
"""

import math
from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.stages import set_fields
from vocabdb.evidence import Evidence
from vocabdb_ingest import SENTENCE_CONFIG


@rule(repairs=("padding",))
def saved_truncation(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("tokenizer.json"):
        saved: Evidence = {}
        for stage in tokenizer.pipeline.stages:
            if stage.stage == "truncation":
                saved["truncation"] = stage.config
            elif stage.stage == "padding":
                saved["padding"] = stage.config
        effects = []
        is_early = False
        if "truncation" in saved:
            length = saved["truncation"].get("max_length")
            is_early = not isinstance(length, int) or length < _own_limit(context)
            effects.append(f"cuts every text at {length} tokens" + ("" if is_early else ", the model's own limit"))
        if "padding" in saved:
            strategy = saved["padding"].get("strategy")
            length = strategy.get("Fixed") if isinstance(strategy, dict) else None
            effects.append(f"pads to {length} tokens" if length else "pads a batch to its longest text")
        if effects:
            yield finding(
                "warning" if is_early else "note",
                f"{file.name} {' and '.join(effects)}.",
                hurts="Anyone who loads it with the tokenizers library, or an engine that does.",
                fix='Set "truncation" and "padding" to null, or call no_truncation() and no_padding().',
                evidence={"file": file.name, **saved},
                edit=set_fields(file.name, dict.fromkeys(saved)),
            )


def _own_limit(context: RuleContext) -> float:
    """Return the most tokens that the model takes, by the first file that says so, or else infinity.

    A generating model's `model_max_length` does not count: a trainer saves its own length there too.
    """
    config = context.sides.text_config
    limits = [context.sides.document(SENTENCE_CONFIG).get("max_seq_length")]
    for positions in map(config.get, ("max_position_embeddings", "n_positions")):
        if isinstance(positions, int):
            limits.append(positions - (context.kind.reserved_positions or 0))
    if config and not context.generates:
        limits.append(context.sides.tokenizer_config.get("model_max_length"))
    return next((limit for limit in limits if isinstance(limit, int | float)), math.inf)
