"""Data on how each tokenizer class behaves in each transformers release, as scripts/measure_releases.py measured it.

There is one JSON file for each major version. Its newest release is described in full, and each earlier one by the
entries that differ from the next newer release, with false for those that it lacks.

A class's "recipe" says how it builds each part of a tokenizer, such as the normalizer, as a decision tree. A branch is
`{key: {"absent null": ..., "true": ...}}`, and tests that key of tokenizer_config.json, or whether the vocabulary has a
`charsmap`. The leaf "file" leaves the part as tokenizer.json has it.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec

from vocabdb_data import ROOT

MAJORS = (4, 5)
AS_IN_FILE = "file"
TEXT = "$A"  # stands for the text in a list of the special tokens around it
SECOND_TEXT = "$B"  # of a pair


class TokenizerClass(msgspec.Struct, frozen=True):
    files: tuple[str, ...]  # what it converts if there is no tokenizer.json
    roles: dict[str, str] = {}
    defaults: dict[str, bool] = {}
    is_python: bool = False  # it tokenizes in Python code, so it has no recipe
    pads_left: bool = False
    gives_types: bool = False  # token_type_ids
    with_json: dict[str, str] = {}
    with_sources: dict[str, str] = {}
    sets_case: bool = False  # it changes a BertNormalizer of the file to match the config
    strips_before_mask: bool = False
    normalizes_mask: bool = False
    extras: tuple[str, ...] = ()  # the special tokens that it adds unasked
    src_lang: str | None = None
    offset: int = 0  # of SentencePiece's positions

    @property
    def converts_for_prefix(self) -> bool:
        """Whether transformers 4 ignores tokenizer.json for this class when the config sets `add_prefix_space`."""
        return self.with_json.get("vocabulary") != self.with_json.get("pre_tokenizer")


class ReleaseFacts(msgspec.Struct, frozen=True):
    version: str
    generic: str  # the class that takes tokenizer.json as it stands
    methods: frozenset[str]
    distrusted_types: frozenset[str]  # for these model types, AutoTokenizer ignores the class that is named
    default_stops: dict[str, list[int]]  # by model type, for a config.json that names none
    names: dict[str, str]
    model_types: dict[str, str]
    classes: dict[str, TokenizerClass]
    trees: dict[str, Any]

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def class_named(self, name: str) -> str | None:
        return self.names.get(name.removesuffix("Fast"))

    def branches_on(self, key: str, recipe: Mapping[str, str]) -> bool:
        return any(f"'{key}'" in str(self.trees[name]) for name in recipe.values())

    def parts(self, recipe: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, Any]:
        return {part: _leaf(self.trees[name], options) for part, name in recipe.items()}


def _leaf(tree: Any, options: Mapping[str, Any]) -> Any:
    while isinstance(tree, dict):
        ((key, cases),) = tree.items()
        value = "absent" if key not in options else "null" if options[key] is None else str(bool(options[key])).lower()
        tree = next(branch for values, branch in cases.items() if value in values.split())
    return tree


@cache
def changes_of(major: int) -> dict[str, dict[str, Any]]:
    path = ROOT / f"transformers-{major}.json"
    return msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Any]]) if major in MAJORS else {}


def measured(major: int) -> list[str]:
    """Return the measured transformers versions within the major version `major`, the newest first."""
    return list(changes_of(major))


def described(version: str) -> dict[str, Any]:
    """Return all the measured facts about the transformers release `version`, as plain JSON values."""
    whole: dict[str, Any] = {}
    for each, changes in changes_of(int(version.partition(".")[0])).items():
        for section, value in changes.items():
            if isinstance(value, dict):
                value = {key: item for key, item in (whole.get(section, {}) | value).items() if item is not False}
            whole[section] = value
        if each == version:
            return whole | {"version": version}
    raise LookupError(version)


@cache
def release(version: str) -> ReleaseFacts:
    return msgspec.convert(described(version), ReleaseFacts)


def newest(major: int = MAJORS[-1]) -> ReleaseFacts:
    return release(measured(major)[0])


@cache
def sized_by_config() -> tuple[str, ...]:
    """Return the model types whose embedding has exactly the rows that config.json states."""
    lines = (ROOT / "sized_by_config.txt").read_text(encoding="utf-8").splitlines()
    return tuple(line for line in lines if not line.startswith("#"))
