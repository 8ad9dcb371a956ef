"""A key of generation_config.json silently limits every answer.

`generate()` and servers such as vLLM take their defaults from that file. A `max_new_tokens` or `max_length` there cuts
answers in the middle, with no error; that is a note. A stop token among the suppressed ones can never be written, so
generation runs on; that is a warning.

Healthy look-alike: a `max_length` that is the model's whole context length.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb_ingest import GENERATION_CONFIG

_WHOLE_CONTEXT = 4096  # where config.json does not tell


@rule(no_repair="Only you can tell whether it is meant.")
def generation_limited(context: RuleContext) -> Iterator[Finding]:
    config = context.sides.document(GENERATION_CONFIG)
    model = context.sides.text_config
    positions = model.get("max_target_positions") or model.get("max_position_embeddings")
    whole = positions if isinstance(positions, int) else _WHOLE_CONTEXT
    key = "max_new_tokens" if config.get("max_new_tokens") else "max_length"
    if type(limit := config.get(key)) is int and 0 < limit < whole:
        what = "an answer" if key == "max_new_tokens" else "a prompt with its answer"
        yield finding(
            "note",
            f"{GENERATION_CONFIG} sets {key}, so {what} is cut at {limit:,} tokens unless the caller asks for more.",
            hurts="Everyone who wants a longer answer, in generate() and in servers that read this file.",
            fix=f"Pass max_new_tokens, or delete {key} there.",
            evidence={"file": GENERATION_CONFIG, "key": key, "limit": limit},
        )
    for key in ("suppress_tokens", "bad_words_ids"):
        banned = config[key] if isinstance(config.get(key), list) else []
        ends = [token.id for token in context.turn_ends[-1:]] or context.stops[0].ids or []
        if ends and all(token_id in banned or [token_id] in banned for token_id in ends):
            yield finding(
                "warning",
                f"{GENERATION_CONFIG} lists the stop id {ends[0]} in {key}, so generation never stops.",
                hurts="Everyone who generates with transformers: each output runs to the limit of tokens.",
                fix=f"Take it out of {key}.",
                evidence={"file": GENERATION_CONFIG, "key": key, "ids": ends},
            )
