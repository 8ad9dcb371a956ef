"""`log`: what each stored revision did to the tokenizer."""

from typing import Any

from vocabdb.compare.diff import change_line, diff_records
from vocabdb.compare.results import NO_CHANGE, LogEntry
from vocabdb.targets import Resolver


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
