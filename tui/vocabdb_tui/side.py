"""What can be marked and compared."""

from dataclasses import dataclass

from vocabdb import Database
from vocabdb_tui.rows import stored_target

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
    """A stored model: at its latest revision unless one is given, and by its primary file likewise."""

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
