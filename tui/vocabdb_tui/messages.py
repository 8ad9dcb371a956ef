"""The requests by which one screen opens another (`OpenModel`, `OpenDiff`, ...) without importing the app.

`Side` names a stored model, revision and file in such a request.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

from vocabdb import Database
from vocabdb_tui.rows import stored_target

if TYPE_CHECKING:
    from vocabdb import Finding


REVISION_DIGITS = 12
VERDICT_TONES = {
    "same": "success",
    "extended": "success",
    "reduced": "warning",
    "relabelled": "warning",
    "incompatible": "error",
}


@dataclass(frozen=True)
class Side:
    """A reference to a stored model, such as one side of a diff.

    With no `revision` it means the latest one, and with no `file` the model's primary tokenizer file.
    """

    model: str
    revision: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        revision = f"@{self.revision[:REVISION_DIGITS]}" if self.revision else ""
        return self.model + revision + (f":{self.file}" if self.file else "")

    @property
    def name_in_sql(self) -> str:
        return f"{self.model}@{self.revision}" if self.revision else self.model

    def target(self, db: Database) -> str:
        return stored_target(db, self.name_in_sql, self.file)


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
class OpenAudit:
    model: str | None


@dataclass
class OpenRepair:
    model: str
    finding: "Finding"


@dataclass
class OpenReleases:
    model: str | None = None


class OpenRuns:
    pass


@dataclass
class OpenAdd:
    offer: str | None = None


Request = (
    OpenModel
    | OpenDiff
    | OpenSql
    | OpenPlayground
    | OpenFamilies
    | OpenCost
    | OpenAudit
    | OpenRepair
    | OpenReleases
    | OpenRuns
    | OpenAdd
)


class LookForCommits(Message):
    """A message that makes the app check for database changes now, without waiting for its next poll."""
