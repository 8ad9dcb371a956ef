"""`encode`."""

import sys
from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import CANNOT_RUN, FAULTS, open_database, read_text, report_error, shared_options
from vocabdb.cli.output import Output, output_options
from vocabdb.errors import CannotEncodeError, InputError, TargetError
from vocabdb.output.display import counted, quoted, visible
from vocabdb.output.table import prose_width, width_of, wrapped

if TYPE_CHECKING:
    from vocabdb.encode.encoding import Encoding

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


@click.command()
@click.argument("text")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--special/--no-special", default=True, help="Add BOS and EOS as the model does (the default), or not.")
@click.option("--trace", is_flag=True, help="Show the text after each stage.")
@output_options()
@shared_options
def encode(text: str, targets: tuple[str, ...], special: bool, trace: bool, output: Output) -> None:
    """Show how models split a text, side by side.

    A TEXT of - is read from stdin. In the tokens, · is a space.

    \b
        vocabdb encode "Hello, world" llama2 gemma
    """
    from vocabdb.encode.encoding import Encoding

    database = open_database()
    text = read_text("-") if text == "-" else text
    encodings = []
    for target in targets:
        try:
            encodings.append(database.encoding(target, text, special, trace))
        except (CannotEncodeError, InputError, TargetError) as error:
            report_error(str(error))
    if output.is_for_people:
        output.lines(line for i, encoding in enumerate(encodings) for line in ["", *_lines(encoding)][i == 0 :])
    else:
        output.records(Encoding, encodings)
    if len(encodings) < len(targets):
        sys.exit(FAULTS if encodings else CANNOT_RUN)


def _lines(encoding: "Encoding") -> Iterator[str]:
    trip = click.style("survives a round trip", fg="green")
    if not encoding.round_trip:
        trip = click.style(f"comes back as {quoted(encoding.decoded, 200)}", fg="yellow")
    yield f"{click.style(visible(encoding.model), bold=True)}: {counted(encoding.count, 'token')}, {trip}"
    for stage, pieces in encoding.trace:
        yield wrapped(
            " ".join(quoted(piece, 200) for piece in pieces),
            click.style(f"  {visible(stage)}: ", dim=True),
            "    ",
        )
    tokens = ids = ""
    used = 0
    for token_id, value, colour in zip(encoding.ids, encoding.bytes, cycle(_COLOURS)):
        shown = visible(value).replace(" ", "·")
        width = max(width_of(shown), len(str(token_id))) + 1
        if used and used + width > prose_width() - 2:
            yield from (f"  {tokens}", f"  {ids}")
            tokens, ids, used = "", "", 0
        tokens += click.style(shown, fg=colour, bold=True) + " " * (width - width_of(shown))
        ids += click.style(str(token_id).ljust(width), fg=colour)
        used += width
    yield from (f"  {tokens}", f"  {ids}") if used else ()
