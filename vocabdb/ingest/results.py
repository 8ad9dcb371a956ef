"""The input and the output of an ingest: its jobs, its failures and its result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vocabdb.errors import UsageError

if TYPE_CHECKING:
    from vocabdb_ingest import Folder


@dataclass(frozen=True)
class Job:
    """One path or Hub repo to ingest. `folders` lists its model folders, in a thread, so it may use the network."""

    source: str
    folders: "Callable[[], Iterable[Folder]]"
    is_named: bool = False  # the user chose the model's name, so new content under it is a new revision


@dataclass(frozen=True)
class Failure:
    """A source or a file that could not be ingested, and why: a row of the `failures` view."""

    source: str
    file: str | None
    reason: str
    message: str

    def __str__(self) -> str:
        is_whole = not self.file or self.source.endswith(self.file)
        return f"{self.source if is_whole else f'{self.source}/{self.file}'}: {self.message}"


@dataclass
class IngestResult:
    """The result of an ingest. `stored` names the models that got a new revision, and `skipped` the unchanged ones."""

    run: int
    stored: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


def require_sources(sources: Sequence[object], name: str | None, has_local_store: bool) -> None:
    if not (sources or has_local_store):
        raise UsageError("name a file, a folder, a Hub id or a package, or give --hf-cache or --ollama")
    if name is not None and (len(sources) != 1 or not name.strip() or not name.isprintable()):
        raise UsageError("--name takes printable text and one source; ingest revisions one by one, oldest first")
