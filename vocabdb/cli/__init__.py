"""The `vocabdb` command. It is thin: each answer is computed in the API, and only shown here."""

import atexit
import errno
import gc
import io
import os
import sys
from typing import Any

import click

from vocabdb.cli.catalogue import SECTIONS, LazyCommands
from vocabdb.cli.common import (
    CANNOT_RUN,
    FAULTS,
    INTERRUPTED,
    on_terminal,
    open_database,
    report_error,
    shared_options,
)
from vocabdb.errors import VocabdbError

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit 1, which here means that faults were found
            report_error("interrupted; the last commit is intact")
            sys.exit(INTERRUPTED)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", summary) for name, (_, summary) in commands.items()])


@click.group(
    "vocabdb",
    cls=_Commands,
    commands=LazyCommands(),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@shared_options
@click.version_option(package_name="vocabdb")
@click.pass_context
def cli(context: click.Context) -> None:
    """An offline database of tokenizers: find the cause of a fault, then who else has it.

    \b
        vocabdb check ./my-model
        vocabdb fix ./my-model --into fixed
        vocabdb sql who-else -p rule=stop-token-undeclared

    A TARGET is a path, a stored NAME[@REVISION][:FILE] or a Hub id, tried in that order.
    With no command, a terminal gets the explorer.

    Exit 0: done or clean. Exit 1: faults found, or some sources failed. Exit 2: could not run.
    """
    if context.invoked_subcommand is None and on_terminal():
        from vocabdb.cli.demo import start_app

        start_app(open_database())
    elif context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # NumPy's thread pool is of no use here, and takes time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and parsers make millions of objects that are no garbage, and each collection would walk through them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        cli.main(arguments)
    except VocabdbError as error:
        report_error(str(error))
        sys.exit(CANNOT_RUN)
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:  # its word for a closed pipe
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(FAULTS)
        report_error(
            f"{error.filename or 'cannot go on'}: {error.strerror or error}; check the path and the free space"
        )
        sys.exit(CANNOT_RUN)
    except Exception:  # Python would exit 1, which scripts take for a run that finished and found faults
        sys.excepthook(*sys.exc_info())
        sys.exit(CANNOT_RUN)
