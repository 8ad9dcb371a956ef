"""Requests that the app answers, so that no screen needs to import it."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from vocabdb_tui.side import Side


@dataclass
class OpenModel:
    model: str
    token_id: int | None = None
    tab: str = "overview"


@dataclass
class OpenDiff:
    a: Side
    b: Side


@dataclass
class OpenSql:
    query: str | None = None


@dataclass
class OpenPlayground:
    models: Sequence[str]
    text: str | None = None


class OpenRuns:
    pass


@dataclass
class OpenAdd:
    offer: str | None = None


Request = OpenModel | OpenDiff | OpenSql | OpenPlayground | OpenRuns | OpenAdd


class LookForCommits(Message):
    """Now, and not at the next poll."""
