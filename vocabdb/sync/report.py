"""The report of what one run, such as a nightly `sync`, changed in the database."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from vocabdb.compare.diff import log_entry
from vocabdb.compare.results import NO_CHANGE
from vocabdb.errors import UsageError
from vocabdb.ingest.results import Failure
from vocabdb.store import runs
from vocabdb.store.catalogue import revision_rows
from vocabdb.store.reader import Reader
from vocabdb.sync.newcomers import newcomers_of
from vocabdb.targets import Resolver
from vocabdb.text import command_line, counted, markdown_lines, markdown_text, quoted, visible, without_empty_columns

Row = dict[str, Any]
_ROWS_SHOWN = 28  # in all the tables together, which then fill two screens
_QUERIES = {
    "New models": "SELECT model FROM revisions\nGROUP BY model HAVING min(run) = {run}",
    "Changed tokenizers": "SELECT model, revision, vocab_size, title FROM revisions\n"
    "WHERE run = {run} AND model IN (SELECT model FROM revisions GROUP BY model HAVING count(*) > 1)",
    "New faults": "SELECT model, severity, rule, message FROM finding_history\n"
    "WHERE run = {run} AND is_new AND severity <> 'note'",
    "Failures": "SELECT source, file, reason, message FROM failures\nWHERE run = {run}",
    "Still broken": "SELECT repo, reason, modified_at FROM repos\nWHERE state = 'failed' AND retry_at IS NULL\n"
    "  OR repo IN (SELECT model FROM models WHERE status = 'removed')",
    "Backlog": "SELECT repo, state, reason, retry_at FROM repos\n"
    "WHERE state IN ('queued', 'awaiting-base') OR retry_at IS NOT NULL",
}


@dataclass(frozen=True)
class Part:
    """One table of a printed report: its first `rows`, and how many more there are."""

    heading: str
    rows: list[Row]
    more: int


@dataclass(frozen=True)
class RunReport:
    """The report on one run, such as a `sync`: its row in the SQL view `runs`, and lists of what changed or failed."""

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
    new_vocabularies: list[Row]  # vocab_hash, size, models, example
    changed_tokenizers: list[Row]  # model, revision, verdict, change, downloads
    new_errors: list[Row]  # rule, models
    failures: list[Failure]
    new_findings: list[Row] = field(default_factory=list)  # model, downloads, severity, rule, message
    failures_by_reason: list[Row] = field(default_factory=list)  # reason, sources, example
    backlog: list[Row] = field(default_factory=list)  # waits_for, repos, example
    new_models: list[Row] = field(default_factory=list)  # model, downloads, kind (vocabulary, extension or copy), base
    new_families: list[Row] = field(default_factory=list)  # model, size, nearest, overlap
    extensions: list[Row] = field(default_factory=list)  # model, base, added, lost, tokens
    copies: list[Row] = field(default_factory=list)  # base, copies, example
    still_broken: list[Row] = field(default_factory=list)  # model, downloads, reason, since

    @property
    def title(self) -> str:
        return f"Run {self.run}: {self.command} {self._outcome}, {self.started_at:%Y-%m-%d %H:%M} UTC"

    @property
    def _outcome(self) -> str:
        if self.stopped:
            return "stopped early"
        if self.finished_at is None:
            return "has not finished"
        if not self.failed:
            return "worked"
        failures = counted(self.failed, "failure")
        return f"worked but for {failures}" if self.stored or self.skipped else f"stored nothing, with {failures}"

    @property
    def headline(self) -> str:
        counts = {"stored": self.stored, "skipped": self.skipped, "failed": self.failed}
        sentences = [", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "Nothing is new"]
        if self.new_findings:
            severities = Counter(row["severity"] for row in self.new_findings)
            found = " and ".join(counted(count, f"new {severity}") for severity, count in sorted(severities.items()))
            sentences.append(f"It found {found}, in {counted(len(self.new_faults), 'model')}")
        if self.still_broken:
            sentences.append(f"{counted(len(self.still_broken), 'repo is', 'repos are')} still broken")
        if self.api_requests or self.file_requests:
            requests = f"{counted(self.api_requests, 'API request')} and {counted(self.file_requests, 'file request')}"
            sentences.append(f"It made {requests} to the Hub, for {counted(self.bytes, 'byte')}")
        if self.stopped:
            sentences.append(f"It stopped early: {self.stopped}")
        return ". ".join(sentences) + "."

    @property
    def new_faults(self) -> list[Row]:
        """The new errors and warnings with one row a model, the models with errors first."""
        rows = []
        for model, group in itertools.groupby(self.new_findings, lambda row: row["model"]):
            findings = [*group]
            rules = {
                f"{severity}s": ", ".join(dict.fromkeys(row["rule"] for row in findings if row["severity"] == severity))
                or None
                for severity in ("error", "warning")
            }
            rows.append({"model": model, "downloads": findings[0]["downloads"], **rules})
        return sorted(rows, key=lambda row: not row["errors"])

    @property
    def tables(self) -> dict[str, list[Row]]:
        """The report's full lists, by heading. `query_for` gives the SQL that is nearest to each."""
        return {
            "New models": self.new_models,
            "Changed tokenizers": self.changed_tokenizers,
            "New faults": self.new_faults,
            "Failures": [vars(failure) for failure in self.failures],
            "Still broken": self.still_broken,
            "Backlog": self.backlog,
        }

    def query_for(self, heading: str) -> str:
        return _QUERIES[heading].format(run=self.run)

    @property
    def parts(self) -> list[Part]:
        """The tables that are printed: none is empty, and each is cut so that all fit on two screens."""
        tables = {
            "New vocabularies": [_vocabulary_row(row) for row in self.new_families],
            "Extensions": [_extension_row(row) for row in self.extensions],
            "Copies, by base": self.copies,
        }
        tables |= {heading: rows for heading, rows in self.tables.items() if heading != "New models"}
        limit = max(n for n in range(_ROWS_SHOWN + 1) if sum(len(rows[:n]) for rows in tables.values()) <= _ROWS_SHOWN)
        if len(self.failures) > limit:
            tables["Failures"] = self.failures_by_reason
        return [
            Part(
                f"{heading} ({len(self.failures if heading == 'Failures' else rows):,})",
                rows[:limit],
                len(rows[limit:]),
            )
            for heading, rows in tables.items()
            if rows
        ]

    @property
    def next_steps(self) -> list[str]:
        """The commands that give what the printed report leaves out."""
        steps = [f"vocabdb check {command_line(row['model'])}" for row in self.new_faults[:1]]
        if any(part.more for part in self.parts) or self.copies:
            query = self.query_for("New models").replace("\n", " ")
            steps += [f'vocabdb sql "{query}"', f"vocabdb runs {self.run} --format json"]
        return steps

    def to_markdown(self) -> str:
        lines = [f"# {self.title}", "", markdown_text(self.headline)]
        for part in self.parts:
            table = without_empty_columns([*part.rows[0]], [[*row.values()] for row in part.rows])
            lines += ["", f"## {part.heading}", "", *markdown_lines(*table)]
            if part.more:
                lines += ["", f"... and {part.more:,} more"]
        if self.next_steps:
            lines += ["", "For the rest:", "", *(f"    {visible(step)}" for step in self.next_steps)]
        return "\n".join(lines) + "\n"


def _vocabulary_row(row: Row) -> Row:
    nearest = f"{row['nearest']} (about {row['overlap']:.0%} shared)" if row["nearest"] else "none is stored"
    return {"model": row["model"], "tokens": row["size"], "nearest relative": nearest}


def _extension_row(row: Row) -> Row:
    tokens = ", ".join(quoted(token, 24) for token in row["tokens"][:3]) + (", …" if row["added"] > 3 else "")
    return {
        "model": row["model"],
        "base": row["base"],
        "added": row["added"],
        "lost": row["lost"] or None,
        "tokens": tokens or None,
    }


def report_of(reader: Reader, resolver: Resolver, wanted: int | None) -> RunReport:
    run = reader.first("SELECT * FROM runs WHERE run = coalesce(?, run) ORDER BY run DESC LIMIT 1", [wanted])
    if run is None:
        raise UsageError(f"there is no run {wanted or 'yet'}; `vocabdb runs` lists them")
    number = run["run"]
    failures = reader.dicts("SELECT * EXCLUDE (run) FROM failures WHERE run = ? ORDER BY ALL", [number])
    changes = runs.lost_tokenizers(reader, number)
    for model, downloads in runs.revised_models(reader, number, run["command"] == "pull").items():
        changes += [change | {"downloads": downloads} for change in _changes(reader, resolver, model, number)]
    changes.sort(key=lambda change: (-(change["downloads"] or 0), change["model"]))
    newcomers = newcomers_of(reader, resolver, number)
    return RunReport(
        **run,
        new_vocabularies=runs.new_vocabularies(reader, number),
        changed_tokenizers=changes,
        new_errors=runs.new_errors(reader, number),
        failures=[Failure(**row) for row in failures],
        new_findings=runs.new_findings(reader, number),
        failures_by_reason=runs.failures_by_reason(reader, number),
        backlog=runs.backlog(reader, number),
        new_models=newcomers.models,
        new_families=newcomers.vocabularies,
        extensions=newcomers.extensions,
        copies=newcomers.copies,
        still_broken=runs.still_broken(reader, number),
    )


def _changes(reader: Reader, resolver: Resolver, model: str, run: int) -> list[Row]:
    rows = revision_rows(reader, model)
    pairs = itertools.pairwise(rows)
    entries = [log_entry(resolver, previous, row) for previous, row in pairs if row["run"] == run]
    return [
        {"model": model, "revision": entry.revision[:12], "verdict": entry.shown_verdict, "change": entry.change}
        for entry in entries
        if entry.change != NO_CHANGE
    ]
