"""Facts that are hard-coded in one release of Ollama, from ollama.toml."""

import tomllib
from functools import cache

import msgspec

from vocabdb_data import ROOT


class Ollama(msgspec.Struct, frozen=True):
    version: str
    own_engine: list[str]
    lacking_stops: list[str]
    lacking_pre: list[str]


@cache
def ollama() -> Ollama:
    facts = tomllib.loads((ROOT / "ollama.toml").read_text(encoding="utf-8"))
    lists = {name: facts[name].split() for name in ("own_engine", "lacking_stops", "lacking_pre")}
    return Ollama(facts["version"], **lists)
