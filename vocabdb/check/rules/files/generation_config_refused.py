"""transformers refuses to load generation_config.json, or to save it again.

Some values fail at once. Others only contradict each other, such as a temperature while sampling is off: they load, and
before 5.23 `save_pretrained` then fails, often at the end of a training run. That is a note, and a warning under
`--use training` or if `--for` names such a release.

Healthy look-alike: sampling keys with `do_sample` on, and keys that have their default values.
"""

import json
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.draft import drop_keys
from vocabdb.evidence import Evidence
from vocabdb.text import listed
from vocabdb_ingest import GENERATION_CONFIG

_SAVES_ALL = Version("5.23")
_OF_SAMPLING: dict[str, object] = {
    "temperature": 1,
    "top_p": 1,
    "min_p": None,
    "typical_p": 1,
    "top_k": 50,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
}
_OF_BEAMS: dict[str, object] = {"early_stopping": False, "length_penalty": 1}


@rule()
def generation_config_refused(context: RuleContext) -> Iterator[Finding]:
    config = context.sides.document(GENERATION_CONFIG)
    releases = [version for _, version in context.versions_of("transformers")]
    if refused := dict(_unloadable(config)):
        message = f"transformers refuses to load {GENERATION_CONFIG}, which sets {_stated(refused, config)}."
        hurts = "Everyone who loads the model in transformers."
        fix = f"Delete {listed([*refused], 8)}."
        yield finding("error", message, hurts, fix, _evidence(refused), drop_keys(GENERATION_CONFIG, refused))
    elif (ignored := dict(_contradictory(config))) and min(releases, default=Version("4")) < _SAVES_ALL:
        yield finding(
            "warning" if releases or "training" in context.options.uses else "note",
            f"{GENERATION_CONFIG} sets {_stated(ignored, config)}, "
            f"so transformers before {_SAVES_ALL} refuses to save it.",
            hurts="Fine-tuners and quantisers on such a release: save_pretrained fails. Those keys have no effect.",
            fix=f"Delete {listed([*ignored], 8)}"
            + (', or set "do_sample" to true if sampling is meant.' if ignored.keys() <= {*_OF_SAMPLING} else "."),
            evidence=_evidence(ignored),
            edit=drop_keys(GENERATION_CONFIG, ignored),
        )


def _number(config: dict[str, Any], key: str, default: float) -> float:
    value = config.get(key)
    return value if isinstance(value, int | float) else default


def _unloadable(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each key for which transformers refuses to load generation_config.json, with a phrase on why, or ""."""
    if _number(config, "max_new_tokens", 1) <= 0:
        yield "max_new_tokens", ""
    if config.get("early_stopping") not in (None, True, False, "never"):
        yield "early_stopping", ""
    beams = _number(config, "num_beams", 1)
    if _number(config, "num_return_sequences", 1) > beams and (beams > 1 or not config.get("do_sample")):
        yield "num_return_sequences", " with too few beams"


def _contradictory(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    groups = [] if config.get("do_sample", False) else [(_OF_SAMPLING, " with sampling off")]
    groups += [(_OF_BEAMS, " with no beams")] if _number(config, "num_beams", 1) == 1 else []
    for defaults, why in groups:
        yield from ((key, why) for key, default in defaults.items() if config.get(key) not in (None, default))
    if _number(config, "pad_token_id", 0) < 0:
        yield "pad_token_id", ""
    if config.get("use_cache") is False and config.get("cache_implementation"):
        yield "cache_implementation", " with the cache off"


def _stated(keys: dict[str, str], config: dict[str, Any]) -> str:
    return listed([f"{key} to {json.dumps(config[key])[:40]}{why}" for key, why in keys.items()])


def _evidence(keys: dict[str, str]) -> Evidence:
    return {"file": GENERATION_CONFIG, "key": next(iter(keys)), "keys": list(keys)}
