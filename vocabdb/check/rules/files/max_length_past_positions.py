"""The tokenizer would let through more tokens than the model has positions for.

`truncation=True` cuts at `model_max_length`. A model such as BERT has a learned row for each position, and crashes on a
longer text. It is a warning if tokenizer_config.json states too high a length, and a note if it states none.

Healthy look-alike: a model with rotary or relative positions, which has no such table.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb_ingest import MODEL_CONFIG, TOKENIZER_CONFIG

_UNSET = 10**20  # transformers saves 1e30 for none


@rule(repairs=("padding",))
def max_length_past_positions(context: RuleContext) -> Iterator[Finding]:
    config = context.sides.text_config
    options = context.sides.tokenizer_config
    rows = config.get("max_position_embeddings")
    reserved = context.kind.reserved_positions
    if type(rows) is not int or reserved is None or not options or context.model_files.config.has_custom_code:
        return
    stated = options.get("model_max_length", options.get("max_len"))
    length = stated if isinstance(stated, int | float) and stated < _UNSET else None
    if length is None or length > rows - reserved:
        yield finding(
            "note" if length is None else "warning",
            f"The model has {rows - reserved:,} positions ({MODEL_CONFIG}), and {TOKENIZER_CONFIG} "
            + ("states no model_max_length." if length is None else f"lets {length:,.0f} tokens through."),
            hurts="Anyone who relies on truncation=True: a longer text crashes the model.",
            fix=f'Set "model_max_length" to {rows - reserved} in {TOKENIZER_CONFIG}.',
            evidence={"file": TOKENIZER_CONFIG, "key": "model_max_length", "positions": rows - reserved},
            edit=set_options({"model_max_length": rows - reserved}),
        )
