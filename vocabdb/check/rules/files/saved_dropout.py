"""The tokenizer was saved with BPE dropout on, or with SentencePiece's sampling.

Dropout skips merges at random, which helps in training. Saved with the tokenizer, it gives one text other ids on each
call, and more of them.

Healthy look-alike: a dropout of null or 0.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.edits.stages import set_fields
from vocabdb_ingest import TOKENIZER_CONFIG


@rule(repairs=("ids",))
def saved_dropout(context: RuleContext) -> Iterator[Finding]:
    options = context.sides.tokenizer_config.get("sp_model_kwargs")
    if isinstance(options, dict) and options.get("enable_sampling") and context.vocabulary_files("sentencepiece"):
        yield finding(
            "warning",
            f"{TOKENIZER_CONFIG} turns on SentencePiece's sampling, so one text gets other ids on each call.",
            hurts="Everyone whose tokenizer class runs SentencePiece: prompts, caches and evaluations do not repeat.",
            fix=f'Set "sp_model_kwargs" to {{}} in {TOKENIZER_CONFIG}.',
            evidence={"file": TOKENIZER_CONFIG, "key": "sp_model_kwargs"},
            edit=set_options({"sp_model_kwargs": {}}),
        )
    for file, tokenizer in context.vocabulary_files("tokenizer.json"):
        dropout = tokenizer.pipeline.model.config.get("dropout")
        if tokenizer.algorithm == "BPE" and isinstance(dropout, int | float) and dropout > 0:
            yield finding(
                "warning",
                f"{file.name} has a BPE dropout of {dropout:g}, so one text gets other ids on each call.",
                hurts="Everyone who runs the file as it stands: prompts, caches and evaluations do not repeat.",
                fix=f'Set "dropout" to null in {file.name}.',
                evidence={"file": file.name, "dropout": dropout},
                edit=set_fields(file.name, {"dropout": None}, within="model"),
            )
