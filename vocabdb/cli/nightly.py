"""The commands `sync` and `runs`."""

import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.common import (
    FAULTS,
    checked_output,
    deep_option,
    notice,
    open_database,
    progress_bar,
    report_failures,
    shared_options,
    wait_option,
)
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.store import scheduler_option
from vocabdb.cli.table import table_lines, wrapped
from vocabdb.cli.writers import json_text
from vocabdb.errors import HubAccountError, SourceError, StoreError, UsageError
from vocabdb.text import counted, visible, without_empty_columns

if TYPE_CHECKING:
    from vocabdb.database import Database
    from vocabdb.sync.report import RunReport

_SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_RUNS_SHOWN = 10


def _seconds(text: str) -> float | None:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)\s*([smhdw]?)", text)
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]] if match else None


def _parse_duration(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is not None and _seconds(text) is None:
        raise click.BadParameter("write a duration such as 90s, 45m or 2h")
    return None if text is None else _seconds(text)


def _parse_moment(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if not text.isdigit() and (seconds := _seconds(text)) is not None:
            return datetime.now(UTC) - timedelta(seconds=seconds)
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a date such as 2026-01-31, or an age such as 7d") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command()
@click.option(
    "--since",
    metavar="WHEN",
    callback=_parse_moment,
    help="Models changed since a date (UTC), or an age such as 7d.",
)
@click.option("--top", type=click.IntRange(1), metavar="N", help="The N most downloaded models.")
@click.option("--all", "backfill", is_flag=True, help="The whole Hub. It carries on over as many runs as it takes.")
@click.option("--watch", metavar="FILE", help='The repos in a TOML file: models = ["owner/name"].')
@click.option("--landmarks", is_flag=True, help="One repo for each release of the well-known families: about 100.")
@click.option("--reconcile", is_flag=True, help="List the whole scope, to find deleted and renamed repos.")
@click.option("--author", metavar="NAME", help="Only this user or organisation.")
@click.option("--task", metavar="TAG", help="Only this pipeline tag, such as text-generation.")
@click.option(
    "--min-downloads",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Only models with this many downloads.",
)
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Fetch at most N repos. The rest stay queued.")
@click.option("--max-time", metavar="DURATION", callback=_parse_duration, help="Stop after this long, such as 45m.")
@click.option("--dry-run", is_flag=True, help="List what would be fetched, and write nothing.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report here: JSON for .json, else Markdown.",
)
@deep_option
@scheduler_option
@output_options()
@wait_option
@shared_options
def sync(
    watch: str | None,
    limit: int | None,
    max_time: float | None,
    dry_run: bool,
    report: Path | None,
    deep: bool,
    scheduler: str | None,
    output: Output,
    **scope: Any,
) -> None:
    """Take in the Hub's new and changed models.

    The first run covers the last day, and each later one carries on from there. Popular models go first.

    \b
        vocabdb sync --max-time 2h --report morning.md
        vocabdb sync --landmarks
        vocabdb sync --top 1000
    """
    from vocabdb.process.heap import share_one_heap
    from vocabdb.sync.scope import Scope, read_watch_list

    share_one_heap()
    chosen = Scope(**scope, watch=read_watch_list(watch) if watch else ())
    if report is not None and not report.parent.is_dir():
        raise UsageError(f"{report.parent} is no folder; create it, or name another --report")
    if report is not None:
        checked_output(report, "report")
    database = open_database()
    generation = database.generation
    try:
        with progress_bar("syncing") as progress:
            result = database.sync(
                chosen,
                limit=limit,
                max_seconds=max_time,
                dry_run=dry_run,
                deep=deep,
                scheduler=scheduler,
                progress=progress,
            )
    except (HubAccountError, SourceError, StoreError):
        if report is not None and not dry_run and database.generation != generation:
            _save_report(database.report(), report)
        raise
    if dry_run:
        output.rows(
            ["repo", "downloads", "modified_at"],
            [(r.repo, r.downloads, r.modified_at) for r in result.would_fetch],
        )
        notice(f"a run would fetch {counted(len(result.would_fetch), 'repo')}; nothing was written")
        return
    if not output.is_for_people or output.path:
        report_failures(result)
    morning = database.report(result.run)
    if report is not None:
        _save_report(morning, report)
    _show_report(morning, output)
    if result.waiting:
        notice(f"{counted(result.waiting, 'repo waits', 'repos wait')} for the next run")
    sys.exit(FAULTS if result.failures else 0)


def _save_report(report: "RunReport", path: Path) -> None:
    _show_report(report, Output("json" if path.suffix.lower() == ".json" else "markdown", path, option="report"))


def _show_report(report: "RunReport", output: Output) -> None:
    if output.format in ("json", "jsonl"):
        output.lines([json_text(report)])
    elif output.format == "markdown":
        output.lines([report.to_markdown().rstrip()])
    elif output.is_for_people:
        output.lines(_report_lines(report))
    else:
        output.records(type(report), [report])


def _report_lines(report: "RunReport") -> Iterator[str]:
    yield click.style(report.title, bold=True)
    yield wrapped(visible(report.headline))
    for part in report.parts:
        yield "\n" + click.style(part.heading, bold=True, underline=True)
        table = without_empty_columns([*part.rows[0]], [[*row.values()] for row in part.rows])
        yield from table_lines(*table, sys.stdout.isatty())
        if part.more:
            yield f"... and {part.more:,} more"
    if report.next_steps:
        yield "\nFor the rest:"
        yield from (f"  {visible(step)}" for step in report.next_steps)


@click.command()
@click.argument("run", required=False, metavar="[RUN | last]")
@output_options()
@shared_options
def runs(run: str | None, output: Output) -> None:
    """List ingest and sync runs, or give one run's report.

    The report has the new models, the changed tokenizers, new faults and what is still broken, the most downloaded
    first. The list ends with the report of the last run.
    """
    database = open_database()
    if run is not None and run != "last" and not re.fullmatch(r"[0-9]{1,12}", run):
        raise UsageError(f"{run} is no run; give its number, or `last`")
    if run is not None:
        _show_report(database.report(None if run == "last" else int(run)), output)
    elif output.is_for_people:
        output.lines(_list_lines(database))
    else:
        output.query(database, "SELECT * FROM runs ORDER BY run DESC")


def _list_lines(database: "Database") -> Iterator[str]:
    rows = database.rows("SELECT run, command, started_at, stored, skipped, failed FROM runs ORDER BY run DESC")
    if not rows:
        notice("there has been no run yet; try `vocabdb ingest` or `vocabdb sync`")
        return
    yield from table_lines(list(rows[0]), [list(row.values()) for row in rows[:_RUNS_SHOWN]])
    if len(rows) > _RUNS_SHOWN:
        yield f"... and {len(rows) - _RUNS_SHOWN:,} earlier (--format csv lists them)"
    yield from ["", *_report_lines(database.report())]
