"""Option and stdin handling for the commands that read a user's data files: `audit`, `cost` and `sql`."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from vocabdb.cli.common import Command
from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import UsageError


def pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    """Parse the values of a repeatable NAME=VALUE option into a dict, as a click callback."""
    found = {name: value for name, _, value in (each.partition("=") for each in values)}
    if not all(found.values()) or len(found) < len(values):
        raise click.BadParameter(f"write {option.metavar}, and each name once")
    return found


def column_option(command: Command) -> Command:
    described = "The column that holds a field, such as prompt=question, messages=dialog or text=body."
    option = click.option("--column", "columns", multiple=True, metavar="FIELD=COLUMN", callback=pairs, help=described)
    return option(command)


def require_apart(output: Path | None, sources: Sequence[str]) -> None:
    """Raise UsageError if `output` is a file in one of the folders `sources`, unless it is an earlier report."""
    from vocabdb.datasets.selection import is_own_report

    if output is None or not output.is_file():
        return
    if any(output.resolve().is_relative_to(Path(each).resolve()) for each in sources) and not is_own_report(output):
        raise UsageError(f"{output} is one of the files to read; name another file to write")


@contextmanager
def with_stdin(sources: Sequence[str]) -> Iterator[list[Path]]:
    """Yield `sources` as paths. For `-`, stdin is copied to a temporary file, since the data is read more than once."""
    from vocabdb.datasets.files import STDIN

    with scratch_folder() as scratch:
        if "-" in sources:
            with (scratch / STDIN).open("wb") as stream:
                shutil.copyfileobj(sys.stdin.buffer, stream)
        yield [scratch / STDIN if source == "-" else Path(source) for source in sources]
