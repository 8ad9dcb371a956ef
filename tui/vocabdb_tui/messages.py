"""Requests that the app answers, so that no screen needs to import it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

from vocabdb_tui.side import Side

if TYPE_CHECKING:
    from vocabdb import Finding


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
    is_chat: bool = False


@dataclass
class OpenFamilies:
    model: str | None = None


@dataclass
class OpenCost:
    models: Sequence[str]


@dataclass
class OpenRepair:
    model: str
    finding: "Finding"


class OpenRuns:
    pass


@dataclass
class OpenAdd:
    offer: str | None = None


Request = OpenModel | OpenDiff | OpenSql | OpenPlayground | OpenFamilies | OpenCost | OpenRepair | OpenRuns | OpenAdd


class LookForCommits(Message):
    """Now, and not at the next poll."""
