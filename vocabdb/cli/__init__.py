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

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(command, click.Context(command, ctx, name, **command.context_settings), rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", summary) for name, (_, summary) in commands.items()])


def _refuse_repeats(command: click.Command, context: click.Context, arguments: list[str]) -> None:
    """Raise a usage error if an option that takes one value is given twice. Click would keep the last in silence."""
    if context.resilient_parsing:  # the shell asks for completions
        return
    _, _, given = command.make_parser(context).parse_args(list(arguments))
    for option in given:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
            raise click.UsageError(
                f"{max(option.opts, key=len)} is given twice, and takes one value; leave one out", context
            )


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
    """An offline database of tokenizers: explore their vocabularies, compare releases, and cure faults.

    \b
        vocabdb demo
        vocabdb find " hello"
        vocabdb diff mistral-v1 mistral-v2
        vocabdb check ./my-model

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
