"""What the explorer opens on when `vocabdb tui` is given one model or two."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vocabdb import Database
from vocabdb_tui.messages import OpenDiff, OpenModel, Request, Side

TEMPORARY = "This is a temporary copy of the database, with what you named added. `vocabdb ingest` stores a model."


@dataclass(frozen=True)
class Opening:
    """The screen to open first, and the notices to show on it. `is_temporary` says that the database is a copy."""

    request: Request
    notices: Sequence[str]
    is_temporary: bool


@contextmanager
def opening_for(database: Database, targets: Sequence[str]) -> Iterator[tuple[Database, Opening | None]]:
    """Yield the database to explore, which holds all `targets`, and how to open on them."""
    if not targets:
        yield database, None
        return
    with database.including(*targets) as (shown, addresses):
        first, *others = (Side(*address) for address in addresses)
        notices = [] if shown is database else [TEMPORARY]
        request: Request = OpenModel(first.model, tab="history" if first.revision else "overview")
        if others:
            request = OpenDiff(first, others[0])
        elif first != Side(first.model):
            notices.append(f"The tabs show the latest revision and the primary file of {first.model}, not {first}.")
        yield shown, Opening(request, notices, shown is not database)
