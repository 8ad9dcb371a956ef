"""The files and fields of a model that each reader needs, from readers.toml and converter.json."""

import json
import tomllib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from vocabdb_data import ROOT


@dataclass(frozen=True)
class JsonReader:
    """A library that reads tokenizer.json, with the features of that file which only some of its releases read."""

    name: str
    files: list[str]
    releases: dict[str, str]  # those that the view `readers` lists, by their short names
    since: dict[str, str]  # the first release that reads each feature
    silent: list[str]  # the features on which an earlier release raises no error, and gives other ids
    until: dict[str, str] = field(default_factory=dict)  # the first release that no longer reads each feature
    never: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ConfigChecks:
    """The values that one `release` of transformers allows in the lists of layers of config.json, by key."""

    release: str
    own_layers: list[str]
    allowed: dict[str, list[str]]


@dataclass(frozen=True)
class Converter:
    """What llama.cpp's convert_hf_to_gguf.py needs.

    For each architecture it tries some `routes` in turn: `pieces` reads tokenizer.model, `fallback` a tokenizer.json
    with byte fallback, and `fingerprint` a BPE whose ids for `text` have one of the `fingerprints` as their hash. The
    route `own` is code for that architecture alone.
    """

    text: str
    fingerprints: list[str]
    routes: dict[str, list[str]]


@cache
def _facts() -> dict[str, Any]:
    return tomllib.loads((ROOT / "readers.toml").read_text(encoding="utf-8"))


@cache
def json_reader(name: str) -> JsonReader:
    return JsonReader(name, **_facts()[name])


@cache
def config_checks() -> ConfigChecks:
    facts = _facts()["config"]
    allowed = {key: facts[key].split() for key in ("layer_types", "mlp_layer_types")}
    return ConfigChecks(facts["release"], facts["own_layers"].split(), allowed)


@cache
def converter() -> Converter:
    facts = json.loads((ROOT / "converter.json").read_bytes())
    routes = {name: ways.split() for ways, names in facts["architectures"].items() for name in names.split()}
    return Converter(facts["text"], facts["fingerprints"].split(), routes)
