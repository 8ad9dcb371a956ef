"""The morning report: what one run changed."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from vocabdb.compare.log import log_entry, revision_rows
from vocabdb.compare.results import NO_CHANGE
from vocabdb.ingest.results import Failure
from vocabdb.output.display import counted, markdown_text
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver

_ROWS_SHOWN = 50
_NEW_VOCABULARIES = """
SELECT vocab_hash, any_value(size) AS size, count(DISTINCT model) AS models,
    first(model ORDER BY downloads DESC NULLS LAST, model) AS example
FROM _stored_vocabularies JOIN _stored_revisions USING (vocab_hash)
WHERE run <= $run GROUP BY vocab_hash HAVING min(run) = $run ORDER BY models DESC, example"""
_REVISED = """
SELECT DISTINCT model FROM _stored_revisions new WHERE run = $run AND EXISTS (
    SELECT 1 FROM _stored_revisions old WHERE old.model = new.model AND old.bundle_hash <> new.bundle_hash
) ORDER BY model"""
_NEW_ERRORS = """
WITH errors AS (
    SELECT model, run, found.rule FROM (
        SELECT model, run, unnest(findings) AS found FROM _stored_revisions JOIN _stored_checks USING (bundle_hash)
        WHERE errors > 0
    ) WHERE found.severity = 'error'
)
SELECT rule, list(DISTINCT model ORDER BY model) AS models FROM errors new
WHERE run = $run AND NOT EXISTS (SELECT 1 FROM errors WHERE model = new.model AND rule = new.rule AND run < $run)
GROUP BY rule ORDER BY len(models) DESC, rule"""


@dataclass(frozen=True)
class RunReport:
    """The columns of `runs`, and four lists."""

    run: int
    command: str
    started_at: datetime
    finished_at: datetime | None
    stored: int
    skipped: int
    failed: int
    api_requests: int
    file_requests: int
    bytes: int
    stopped: str | None
    new_vocabularies: list[dict[str, Any]]  # vocab_hash, size, models, example
    changed_tokenizers: list[dict[str, Any]]  # model, revision, verdict, change
    new_errors: list[dict[str, Any]]  # rule, models
    failures: list[Failure]

    @property
    def headline(self) -> str:
        ending = "It has not finished." if self.finished_at is None else ""
        ending = f"It stopped early: {self.stopped}." if self.stopped else ending
        return (
            f"{self.stored:,} stored, {self.skipped:,} skipped, {self.failed:,} failed. "
            f"It spent {counted(self.api_requests, 'API request')}, {counted(self.file_requests, 'file request')} "
            f"and {counted(self.bytes, 'byte')}. {ending}"
        ).strip()

    @property
    def title(self) -> str:
        return f"Run {self.run}: {self.command}, {self.started_at:%Y-%m-%d %H:%M} UTC"

    @property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The four lists by their headings."""
        errors = [
            {"rule": row["rule"], "models": len(row["models"]), "examples": ", ".join(row["models"][:5])}
            for row in self.new_errors
        ]
        return {
            "New vocabularies": self.new_vocabularies,
            "Changed tokenizers": self.changed_tokenizers,
            "New errors": errors,
            "Failures": [vars(failure) for failure in self.failures],
        }

    def to_markdown(self) -> str:
        lines = [f"# {self.title}", "", markdown_text(self.headline)]
        for heading, rows in self.tables.items():
            lines += [
                "",
                f"## {heading} ({len(rows):,})",
                "",
                *(_markdown_table(rows) if rows else ["None."]),
            ]
        return "\n".join(lines) + "\n"


def _markdown_table(rows: Sequence[dict[str, Any]]) -> list[str]:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join("" if cell is None else markdown_text(str(cell)) for cell in cells) + " |"

    header = line(rows[0])
    cut = ["", f"Cut to {_ROWS_SHOWN} rows; the JSON report has them all."] if len(rows) > _ROWS_SHOWN else []
    return [
        header,
        re.sub(r"[^|]+", "---", header),
        *(line(row.values()) for row in rows[:_ROWS_SHOWN]),
        *cut,
    ]


def report_of(reader: Reader, resolver: Resolver, run: dict[str, Any]) -> RunReport:
    params = {"run": run["run"]}
    failures = reader.dicts("SELECT * EXCLUDE (run) FROM failures WHERE run = $run ORDER BY ALL", params)
    changes = [
        change for model in reader.column(_REVISED, params) for change in _changes(reader, resolver, model, run["run"])
    ]
    return RunReport(
        **run,
        new_vocabularies=reader.dicts(_NEW_VOCABULARIES, params),
        changed_tokenizers=changes,
        new_errors=reader.dicts(_NEW_ERRORS, params),
        failures=[Failure(**row) for row in failures],
    )


def _changes(reader: Reader, resolver: Resolver, model: str, run: int) -> list[dict[str, Any]]:
    rows = revision_rows(reader, model)
    pairs = itertools.pairwise(rows)
    entries = [log_entry(resolver, previous, row) for previous, row in pairs if row["run"] == run]
    return [
        {"model": model, "revision": entry.revision[:12], "verdict": entry.verdict, "change": entry.change}
        for entry in entries
        if entry.change != NO_CHANGE
    ]
