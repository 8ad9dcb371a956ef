"""What every command shares: the database's options, stderr and the exit codes."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vocabdb.check.findings import USES
from vocabdb.errors import UsageError
from vocabdb.text import counted, visible, visible_lines

if TYPE_CHECKING:
    from pathlib import Path

    from vocabdb.database import Database
    from vocabdb.ingest.results import IngestResult
    from vocabdb.progress import Progress

Command = TypeVar("Command", bound=Callable[..., Any])
FAULTS, CANNOT_RUN, INTERRUPTED = 1, 2, 130
_SETTINGS = "vocabdb.settings"
_FAILURES_SHOWN = 50
_QUIET_SECONDS = 3  # a shorter run writes no progress to a log


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value is not None and value is not False:
        context.meta.setdefault(_SETTINGS, {})[option.name] = value


def _setting(*names: str, **details: Any) -> Callable[[Command], Command]:
    """Declare a click option, such as `--db`, that is passed to `vocabdb.connect` and not to the command.

    The user may give it before the command's name or after it.
    """
    return click.option(*names, expose_value=False, callback=_remember, **details)


def shared_options(command: Command) -> Command:
    command = _setting("--offline", is_flag=True, help="Never contact the Hub or a package index.")(command)
    described = "The database. Default: VOCABDB_DB, else your data folder."
    return _setting("--db", "path", metavar="DIR", help=described)(command)


def wait_option(command: Command) -> Command:
    described = "How long to wait for another writer. Default: 60."
    return _setting("--wait", type=click.FloatRange(0), metavar="SECONDS", help=described)(command)


def deep_option(command: Command) -> Command:
    described = "List every token that no text encodes to. By default a sample is tried."
    return click.option("--deep", is_flag=True, help=described)(command)


def for_option(command: Command) -> Command:
    described = "The release of tokenizers, transformers, llama.cpp or ollama that will read it."
    return click.option("--for", "libraries", multiple=True, metavar="LIBRARY==VERSION", help=described)(command)


def use_option(command: Command) -> Command:
    described = "A job that the model is for. What harms it becomes a warning or an error."
    return click.option("--use", "uses", multiple=True, type=click.Choice(USES), help=described)(command)


def with_option(command: Command) -> Command:
    described = (
        "Also ask this loader: transformers==VERSION or tokenizers==VERSION, which is installed on demand; a Python "
        "that has transformers; llama.cpp, or the path of llama-tokenize; a server's URL; or a program of your own."
    )
    return click.option("--with", "loaders", multiple=True, metavar="LOADER", help=described)(command)


def one_loader_options(command: Command) -> Command:
    """Add `--for` and `--with` to a command that answers for a single library or server, such as `encode`."""
    release = click.option("--for", "library", metavar="LIBRARY==VERSION", help="Answer as this release would.")
    real = click.option("--with", "loader", metavar="LOADER", help="Ask this real loader, as `check --with` takes it.")
    return release(real(command))


def rule_names(values: Sequence[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def open_database() -> "Database":
    from vocabdb.database import connect

    context = click.get_current_context()
    return context.with_resource(connect(**context.meta.get(_SETTINGS, {}), notify=notice))


def checked_output(path: "Path", option: str, but: Sequence[str] = ()) -> "Path":
    """Return `path`, the output file given by `option`, or raise if writing it would destroy an input or a model.

    `but` names the other options that may point to the same file.
    """
    from vocabdb.disk.backups import require_replaceable
    from vocabdb.store.manifest import require_foreign

    given = (value for name, value in click.get_current_context().params.items() if name not in (option, *but))
    listed = (
        value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value] for value in given
    )
    values = [each for some in listed for each in some]
    require_foreign(path, open_database().path)
    require_replaceable(path, [value for value in values if isinstance(value, str | os.PathLike)])
    return path


def warn_of_stale_findings(database: "Database") -> None:
    if count := database.count_stale():
        cure = "`vocabdb recheck` renews them, and fills new columns"
        notice(f"an older release made the findings of {counted(count, 'model')}; {cure}")


def on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def notice(message: str) -> None:
    click.echo(visible(message), file=sys.stderr)


def report_error(message: str) -> None:
    click.echo(click.style("error: ", fg="red", bold=True) + visible_lines(message), file=sys.stderr)


def read_text(path: str, errors: str = "strict") -> str:
    """Return the text of the UTF-8 file at `path`, or of stdin if `path` is `-`."""
    with click.open_file(path, "rb") as stream:
        content: bytes = stream.read()
    try:
        return content.decode("utf-8-sig", errors)
    except UnicodeDecodeError:
        raise UsageError(f"{'stdin' if path == '-' else path} is not UTF-8; save it as UTF-8") from None


@contextmanager
def progress_bar(verb: str, counts_bytes: bool = False) -> "Iterator[Progress]":
    """Yield a callback that draws a progress bar. If stderr is no terminal, a long run gets a line at each 10%."""
    if not sys.stderr.isatty():
        yield _milestones(verb, *((1_000_000, " bytes") if counts_bytes else (100, "")))
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, SpinnerColumn, TextColumn
    from rich.progress import Progress as Bar

    columns = (
        SpinnerColumn(),
        verb,
        BarColumn(),
        DownloadColumn() if counts_bytes else MofNCompleteColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, source: bar.update(
            task, completed=done, total=total, description=visible(source[-40:])
        )


def _milestones(verb: str, least_total: int, unit: str) -> "Progress":
    reached = 0
    started = time.monotonic()

    def note(done: int, total: int, _: str) -> None:
        nonlocal reached
        if total >= least_total and done * 10 // total > reached and time.monotonic() - started > _QUIET_SECONDS:
            reached = done * 10 // total
            notice(f"{verb}: {done:,} of {total:,}{unit}" if total != 100 else f"{verb}: {done}%")

    return note


def report_failures(result: "IngestResult") -> None:
    for failure in result.failures[:_FAILURES_SHOWN]:
        report_error(visible(str(failure)))
    if len(result.failures) > _FAILURES_SHOWN:
        notice(f"cut to {_FAILURES_SHOWN} failures; for all, query: FROM failures WHERE run = {result.run}")
