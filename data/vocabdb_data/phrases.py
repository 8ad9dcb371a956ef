"""The error messages and symptoms by which `explain` finds a rule, from phrases.toml."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from vocabdb_data import ROOT


@dataclass(frozen=True)
class Cause:
    """Some phrases, and the `rules` whose faults can lie behind each of them, the likeliest first.

    `errors` are parts of libraries' messages, and `generic` those that other programs print too. `symptoms` are in
    users' own words. A `caution` says how to read a message that misleads. Such a message is true of a model if one of
    the rules gives an error or a warning there, or with `is_true_of_notes` any finding.
    """

    rules: list[str]
    errors: list[str] = field(default_factory=list)
    generic: list[str] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)
    caution: str | None = None
    is_true_of_notes: bool = False


@cache
def _document() -> dict[str, Any]:
    return tomllib.loads((ROOT / "phrases.toml").read_text(encoding="utf-8"))


@cache
def causes() -> list[Cause]:
    return [Cause(**entry | {"rules": entry["rules"].split()}) for entry in _document()["cause"]]


def synonyms() -> list[list[str]]:
    return [line.split() for line in _document()["synonyms"].splitlines()]


def phrases_of(rule: str) -> tuple[list[str], list[str]]:
    """Return the error texts that point to `rule`, and the symptoms."""
    own = [cause for cause in causes() if rule in cause.rules]
    return [text for cause in own for text in cause.errors], [text for cause in own for text in cause.symptoms]


def misleading_text_in(message: str) -> Cause | None:
    """Return the entry of a warning that is often false, or of an error with several causes, that `message` quotes."""
    flat = " ".join(message.casefold().split())
    cautioned = (cause for cause in causes() if cause.caution)
    return next((cause for cause in cautioned if any(text.casefold() in flat for text in cause.errors)), None)
