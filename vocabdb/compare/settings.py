"""Comparison of two models' merges, pipelines, special tokens, added-token flags, chat templates and configs.

Each comparison returns a list of changes, or raises NotRecordedError if one model's files cannot state the setting.
"""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from vocabdb.compare.results import Change
from vocabdb.encode.engines.splitting import patterns_of, split_by
from vocabdb.encode.normalizers import maps_of, rules_of
from vocabdb.loaders.default import stop_ids_of
from vocabdb_data.families import split_patterns
from vocabdb_data.probes import PROBES
from vocabdb_ingest import (
    ADDED_TOKENS,
    SECTIONS,
    TOKENIZER_CONFIG,
    Model,
    SideFiles,
    Stage,
    Tokenizer,
    keys_in_use,
)

_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")
# Settings that change no id, or that files write out or leave out at will when they have these values.
_IGNORED_KEYS = ("trim_offsets", "fuse_unk", "str_rep")
_DEFAULTS = {"use_regex": True, "prepend_scheme": "always", "split": True, "max_input_chars_per_word": 100}


# tokenizers 1.x saves each of these as a regex that matches the same.
_SAME_REGEX = {
    r"(?<!\n)^": r"\A",
    r"(?<!\n)^ ": r"\A ",
    r"(?<!\n)^ +": r"\A +",
    r"(?:\r?\n)+(?!\r?\n)": r"(?:\r?\n)+",
}
_SHOWN_ELSEWHERE = ("chat_template", "added_tokens_decoder")
_DEEPEST = 3


class NotRecordedError(Exception):
    """A setting cannot be compared, because one of the two models has no place for it in its files."""


def changed(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[Change]:
    names = dict.fromkeys([*first, *second])
    return [Change(name, first.get(name), second.get(name)) for name in names if first.get(name) != second.get(name)]


def _require(a: Model, b: Model, records: Callable[[Model], object], what: str) -> None:
    """Raise NotRecordedError if only one of `a` and `b` stores the setting `what`, as tested by `records`."""
    if bool(records(a)) != bool(records(b)):
        raise NotRecordedError(f"{b.name if records(a) else a.name} does not record {what}")


def is_conversion(a: Model, b: Model) -> bool:
    """Return whether exactly one of the two models is a GGUF, and so is presumably a conversion of the other."""
    return (a.tokenizer.is_self_contained) != (b.tokenizer.is_self_contained)


def merge_changes(a: Model, b: Model) -> list[Change]:
    """Return the BPE merges that only one model has, then the shared ones that were reordered, with their ranks."""
    _require(a, b, lambda model: model.tokenizer.merges, "a list of merges")
    if a.tokenizer.merges is None or b.tokenizer.merges is None or a.tokenizer.merges.key == b.tokenizer.merges.key:
        return []
    first, second = _ranks(a.tokenizer.merges.table), _ranks(b.tokenizer.merges.table)
    changes = [change for change in changed(first, second) if change.a is None or change.b is None]
    order_a, order_b = [m for m in first if m in second], [m for m in second if m in first]
    reordered = [merge for merge, other in zip(order_a, order_b, strict=True) if merge != other]
    displaced = {*reordered}
    return changes + [Change(merge, first[merge], second[merge]) for merge in order_a if merge in displaced]


def _ranks(merges: pa.Table) -> dict[str, int]:
    pairs = zip(merges["left_token"].to_pylist(), merges["right_token"].to_pylist(), strict=True)
    return {f"{left} {right or ''}": rank for rank, (left, right) in enumerate(pairs)}


def recorded_stages(tokenizer: Tokenizer) -> set[str]:
    if tokenizer.states_pipeline:
        return set(SECTIONS)
    stated = {stage.stage for stage in tokenizer.pipeline.stages}
    has_normalizer = tokenizer.format == "sentencepiece" or "pre_tokenizer" in stated
    return stated | ({"normalizer", "pre_tokenizer"} if has_normalizer and not tokenizer.scheme.raw else set())


def stage_changes(a: Model, b: Model, section: str) -> list[Change]:
    first, second = (_described(model.tokenizer, section) for model in (a, b))
    if first == second:
        return []
    if is_conversion(a, b):
        if section == "pre_tokenizer" and _splits_differently(a, b):
            return [Change(section, first or None, second or None)]
        if section == "post_processor":
            return []  # a class may add what the file does not, so the behaviour decides
        raise NotRecordedError("a GGUF does not store this stage in a comparable form, so only test texts are compared")
    _require(a, b, lambda model: section in recorded_stages(model.tokenizer), f"its {section}")
    if section == "model" and a.tokenizer.format != b.tokenizer.format:
        # Each format has options that the other has no word for.
        shared = ("type", "byte_fallback")
        first, second = ([{k: v for k, v in side[0].items() if k in shared}] for side in (first, second))
    return [] if first == second else [Change(section, first or None, second or None)]


def _splits_differently(a: Model, b: Model) -> bool:
    """Return whether the pre-tokenizer regexes of two byte-level models split some built-in test text differently.

    Results are compared rather than regexes, since the pattern that a GGUF's `pre` names may be written differently
    from its source's. Unknown patterns give False.
    """
    sides = (a.tokenizer, b.tokenizer)
    is_unknown = any(side.settings.cannot_encode and not side.is_self_contained for side in sides)
    if is_unknown or not all(side.scheme.byte_level or side.scheme.raw for side in sides):
        return False
    first, second = map(patterns_of, sides)
    return any(split_by(first, text) != split_by(second, text) for text in PROBES.values())


def _described(tokenizer: Tokenizer, section: str) -> list[dict[str, Any]]:
    if section == "post_processor":
        before, after = ([tokenizer.name_at(i) for i in ids] for ids in tokenizer.pipeline.bos_and_eos())
        return [{"type": "adds", "before": before, "after": after}] if before or after else []
    stages = tokenizer.pipeline.section(section)
    return [component for stage in stages for component in _plain_components(stage)]


def _plain_components(stage: Stage) -> list[dict[str, Any]]:
    if stage.type == "ByteLevel" and stage.stage == "decoder":
        return [{"type": "ByteLevel"}]  # it ignores its settings
    config = {
        key: value
        for key, value in stage.config.items()
        if key not in _IGNORED_KEYS and value != _DEFAULTS.get(key, False) and value not in (None, "")
    }
    if "Regex" in config.get("pattern", ()) and stage.pattern in _SAME_REGEX:
        config["pattern"] = {"Regex": _SAME_REGEX[stage.pattern]}
    if (stage.stage, stage.type) == ("decoder", "Metaspace"):
        config.pop("split", None)  # only the pre-tokenizer reads it
    if stage.type == "Metaspace" and config.get("add_prefix_space"):
        del config["add_prefix_space"]  # the older spelling of the default
    if (stage.stage, stage.type) != ("pre_tokenizer", "ByteLevel"):
        return [{"type": stage.type, **config} if stage.type else config]
    # ByteLevel's own regex is a Split by another name, which is how the other formats have it.
    split = {"type": "Split", "pattern": {"Regex": split_patterns()["gpt2"]}, "behavior": "Isolated"}
    has_regex = config.pop("use_regex", True)
    return [*([split] if has_regex else []), {"type": "ByteLevel", **config}]


def normalizer_rule_changes(a: Model, b: Model) -> list[Change]:
    if _described(a.tokenizer, "normalizer") == _described(b.tokenizer, "normalizer"):
        return []
    _require(a, b, lambda model: "normalizer" in recorded_stages(model.tokenizer), "normalizer rules")
    if is_conversion(a, b) and not (a.tokenizer.charsmaps and b.tokenizer.charsmaps):
        raise NotRecordedError("a GGUF records only a character map")
    maps = maps_of(a.tokenizer).keys() ^ maps_of(b.tokenizer).keys()
    return changed(*(rules_of(model.tokenizer, maps) for model in (a, b)))


def role_changes(a: Model, b: Model) -> list[Change]:
    _require(a, b, lambda model: model.model_files.claims, "special-token roles")
    first, second = roles_of(a), roles_of(b)
    if is_conversion(a, b):
        source, converted = (b, first) if a.tokenizer.is_self_contained else (a, second)
        return _not_from(source, converted, changed(first, second))
    can_lack = _has_config(a) and _has_config(b)
    for roles, other in ((first, second), (second, first)):
        if "stop ids" in other and "eos" in roles:
            roles.setdefault("stop ids", [roles["eos"]["id"]])
    changes = [change for change in changed(first, second) if can_lack or (change.a and change.b)]
    if stop_ids_of(a) == stop_ids_of(b):  # the file that changed is not the one that `generate()` reads
        return [replace(each, name="eos in any file") if each.name == "stop ids" else each for each in changes]
    return changes


def _has_config(model: Model) -> bool:
    return any(file.name == TOKENIZER_CONFIG for file in model.model_files.files)


def roles_of(model: Model) -> dict[str, Any]:
    claims = [claim for claim in model.model_files.claims if claim.id is None or claim.id >= 0]
    roles: dict[str, Any] = {c.role: {"token": c.token, "id": c.id} for c in reversed(claims)}
    stops = sorted({claim.id for claim in claims if claim.role == "eos" and claim.id is not None})
    return dict(sorted(roles.items())) | ({"stop ids": stops} if len(stops) > 1 else {})


def flag_changes(a: Model, b: Model) -> list[Change]:
    """Return the added tokens that both models have, but with different flags such as `special` or `lstrip`."""
    _require(a, b, _records_flags, "token flags")
    first, second = (
        {token.token: [flag for flag in _FLAGS if getattr(token, flag)] for token in model.tokenizer.added_tokens}
        for model in (a, b)
    )
    return [change for change in changed(first, second) if change.a is not None and change.b is not None]


def _records_flags(model: Model) -> bool:
    return model.tokenizer.states_pipeline or (_has_config(model) and not model.tokenizer.is_self_contained)


def source_changes(a: Model, b: Model) -> list[Change]:
    first, second = ({t.name: t.template for t in model.model_files.templates} for model in (a, b))
    is_alone = a.model_files.is_lone_template or b.model_files.is_lone_template
    if is_alone or is_conversion(a, b):  # a converter keeps a file's last newline, which Jinja drops
        first, second = ({name: text.removesuffix("\n") for name, text in side.items()} for side in (first, second))
    if first != second:
        _require(a, b, records_templates, "chat templates")
    return changed(first, second)


def source_and_conversion(a: Model, b: Model) -> tuple[Model, Model]:
    """Return two models of which one `is_conversion` of the other, the source first."""
    return (b, a) if a.tokenizer.is_self_contained else (a, b)


def records_templates(model: Model) -> bool:
    return bool(model.model_files.templates) or _has_config(model) or model.tokenizer.is_self_contained


def text_diff(templates: list[Change]) -> str:
    lines: list[str] = []
    for change in templates:
        old, new = (template_lines(text or "") for text in (change.a, change.b))
        lines += difflib.unified_diff(old, new, f"a/{change.name}", f"b/{change.name}", lineterm="", n=2)
    return "\n".join(lines)


def template_lines(template: str) -> list[str]:
    """Split a chat template into lines for a diff; one saved with few line breaks is also split after each `%}`."""
    if not template:
        return []
    return (template if template.count("\n") > template.count("{%") // 2 else template.replace("%}", "%}\n")).split(
        "\n"
    )


def _not_from(source: Model, converted: dict[str, Any], changes: Iterable[Change]) -> list[Change]:
    """Return the `changes` to roles whose id in the conversion comes from no file of its `source`.

    A converter may take a role from any of those files, and keeps only one stop id.
    """
    stated = {(claim.role, claim.id) for claim in source.model_files.claims}
    shared = (change for change in changes if change.a and change.b and change.name != "stop ids")
    return [change for change in shared if (change.name, converted[change.name]["id"]) not in stated]


def config_changes(a: Model, b: Model) -> list[Change]:
    """Return the keys that differ between the config files of `a` and `b`, each named `FILE: KEY`.

    A file that only one model has counts as one change. If either model has no config file at all, the result is empty.
    """
    sides = [SideFiles(model.model_files.files) for model in (a, b)]
    is_reduced = any(model.stored and model.stored["origin"].startswith("snapshot:") for model in (a, b))
    changes: list[Change] = []
    for file in sorted({*sides[0].texts, *sides[1].texts}) if all(side.texts for side in sides) else ():
        documents = [keys_in_use(side.document(file)) if is_reduced else side.document(file) for side in sides]
        if not all(file in side.texts for side in sides):
            changes.append(Change(file, *("present" if file in side.texts else None for side in sides)))
        elif any(documents) and file != ADDED_TOKENS:
            changes += changed(*(dict(_keys(f"{file}: ", document)) for document in documents))
        elif not file.endswith((".jinja", ".json")):
            changes += changed(*({file: side.texts[file]} for side in sides))
    return changes


def _keys(path: str, document: dict[str, Any], depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict) and value and depth and key not in _SHOWN_ELSEWHERE:
            yield from _keys(f"{path}{key}.", value, depth - 1)
        elif key not in _SHOWN_ELSEWHERE:
            yield f"{path}{key}", value
