"""The commands `demo` and `tui`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from vocabdb.check.findings import Finding
from vocabdb.cli.common import (
    on_terminal,
    open_database,
    progress_bar,
    report_failures,
    shared_options,
    wait_option,
)
from vocabdb.cli.findings import full_finding
from vocabdb.cli.store import ingest_summary
from vocabdb.cli.table import table_lines, wrapped
from vocabdb.errors import UsageError
from vocabdb_data import saved_queries
from vocabdb_data.faults import FAULTS

if TYPE_CHECKING:
    from vocabdb.database import Database

THINGS_TO_TRY = (
    "vocabdb check example/no-spaces",
    "vocabdb diff example/base example/added-words",
    'vocabdb encode "Hello, world" example/base example/byte-level',
    "vocabdb sql \"SELECT * FROM duplicates WHERE model = 'example/base'\"",
    "vocabdb sql \"SELECT model, byte, effect FROM missing_bytes WHERE effect = 'dropped'\"",
    "vocabdb sql who-else -p rule=duplicate-bytes",
    "vocabdb ingest --hf-cache",
    "vocabdb sync --landmarks",
)


@click.command()
@click.option("--tui/--no-tui", "opens_app", default=True, help="On a terminal, end in the explorer (the default).")
@wait_option
@shared_options
def demo(opens_app: bool) -> None:
    """Store some examples, and show five faults that users have met.

    It adds a few real models where the Hub answers, and works with no network.
    What it prints is still there when you leave the explorer.
    """
    database = open_database()
    with progress_bar("ingesting") as progress:
        result = database.demo(progress)
    report_failures(result)
    click.echo("\n".join([ingest_summary(result), *_tour(database, [*result.stored, *result.skipped])]))
    if opens_app and on_terminal():
        start_app(database)


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True, underline=True)


def _tour(database: "Database", models: list[str]) -> Iterator[str]:
    for fault in FAULTS:
        yield _heading(fault.example)
        yield wrapped(fault.symptom, "Seen:  ")
        for rule in fault.rules:
            for row in database.rows("FROM findings WHERE model = ? AND rule = ?", [fault.example, rule]):
                yield from full_finding(Finding.from_row(row))
    yield _heading("Duplicates and missing bytes")
    query = f"FROM ({saved_queries()['duplicates-and-missing-bytes']}) WHERE model IN ?"
    yield from database.stream(query, [models], lambda names, rows: table_lines(names, list(rows), sys.stdout.isatty()))
    yield _heading("Try next")
    yield from (f"  {command}" for command in THINGS_TO_TRY)


@click.command()
@shared_options
def tui() -> None:
    """Explore the database in the terminal."""
    if not on_terminal():
        raise UsageError("the explorer needs a terminal; in a script, use `vocabdb ls` or `vocabdb sql`")
    start_app(open_database())


def start_app(database: "Database") -> None:
    from vocabdb_tui import run

    run(database)
