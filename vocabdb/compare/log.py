"""`log`: what each stored revision did to the tokenizer."""

from typing import Any

from vocabdb.compare.diff import change_line, diff_records
from vocabdb.compare.results import NO_CHANGE, LogEntry
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver

# Commits go by their dates. A folder's dates say little, so its revisions go by when they were stored.
_IN_ORDER = """SELECT * FROM _stored_revisions WHERE model = ?
ORDER BY is_latest, coalesce(CASE WHEN starts_with(origin, 'hub:') THEN modified_at END, ingested_at), ingested_at"""


def revision_rows(reader: Reader, model: str) -> list[dict[str, Any]]:
    """Oldest first."""
    return reader.dicts(_IN_ORDER, [model])


def log_entry(resolver: Resolver, previous: dict[str, Any] | None, row: dict[str, Any]) -> LogEntry:
    verdict: str | None = None
    change = f"first stored revision: {row['vocab_size']:,} tokens"
    if previous is not None and previous["bundle_hash"] == row["bundle_hash"]:
        verdict, change = "same", NO_CHANGE
    elif previous is not None:
        diff = diff_records(*(resolver.model_at(side, side["revision"]) for side in (previous, row)))
        verdict, change = diff.verdict, change_line(diff)
    facts = ("model", "revision", "modified_at", "ingested_at", "title", "is_latest", "vocab_size")
    return LogEntry(**{name: row[name] for name in facts}, verdict=verdict, change=change)
