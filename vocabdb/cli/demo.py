"""The commands `demo` and `tui`."""

from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import (
    on_terminal,
    open_database,
    progress_bar,
    report_failures,
    shared_options,
    wait_option,
)
from vocabdb.cli.store import ingest_summary
from vocabdb.cli.tour import tour
from vocabdb.errors import UsageError

if TYPE_CHECKING:
    from vocabdb.database import Database


@click.command()
@click.option("--tui/--no-tui", "opens_app", default=True, help="On a terminal, end in the explorer (the default).")
@wait_option
@shared_options
def demo(opens_app: bool) -> None:
    """Store real releases and some examples, and show what is in them.

    It fetches four tokenizers from the Hub, and 20 MB of their makers' wheels from your package index, with pip.
    With no network, it stores the examples alone. What it prints is still there when you leave the explorer.
    """
    database = open_database()
    with progress_bar("ingesting") as progress:
        result = database.demo(progress)
    report_failures(result)
    click.echo("\n".join([ingest_summary(result), *tour(database, [*result.stored, *result.skipped])]))
    if opens_app and on_terminal():
        start_app(database)


@click.command()
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@shared_options
def tui(targets: tuple[str, ...]) -> None:
    """Explore the database in the terminal.

    One TARGET opens that model, and two open their diff. A model that is not stored is shown, and not kept.
    """
    if len(targets) > 2:
        raise UsageError("name one model to open, or two to compare")
    if not on_terminal():
        raise UsageError("the explorer needs a terminal; in a script, use `vocabdb ls` or `vocabdb sql`")
    start_app(open_database(), targets)


def start_app(database: "Database", targets: tuple[str, ...] = ()) -> None:
    from vocabdb_tui import run

    run(database, targets)
