"""Requests that the app answers. So no screen needs to import the app."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from vocabdb_tui.side import Side


@dataclass
class OpenModel(Message):
    model: str
    token_id: int | None = None
    tab: str = "overview"


@dataclass
class OpenDiff(Message):
    a: Side
    b: Side


@dataclass
class OpenSql(Message):
    query: str | None = None


@dataclass
class OpenPlayground(Message):
    models: Sequence[str]
    text: str | None = None


class OpenRuns(Message):
    pass


@dataclass
class OpenAdd(Message):
    offer: str | None = None


class LookForCommits(Message):
    """Now, and not at the next poll."""
