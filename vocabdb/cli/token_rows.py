"""The terminal layout that prints each token with its id directly below it."""

from collections.abc import Iterator
from itertools import cycle

import click

from vocabdb.cli.table import prose_width, width_of
from vocabdb.text import visible

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


def token_lines(token_ids: list[int], values: list[bytes], masked: list[int] | None = None) -> Iterator[str]:
    """Yield lines of tokens, each with a line of their ids below. A third line puts ^ under the `masked` positions."""
    marked, height = {*(masked or ())}, 3 if masked else 2
    row, used = ["  "] * 3, 0
    for position, (token_id, value, colour) in enumerate(zip(token_ids, values, cycle(_COLOURS))):
        shown = visible(value).replace(" ", "·")
        width = max(width_of(shown), len(str(token_id))) + 1
        if used and used + width > prose_width() - 2:
            yield from row[:height]
            row, used = ["  "] * 3, 0
        row[0] += click.style(shown, fg=colour, bold=True) + " " * (width - width_of(shown))
        row[1] += click.style(str(token_id).ljust(width), fg=colour)
        row[2] += ("^" * (width - 1) * (position in marked)).ljust(width)
        used += width
    yield from row[:height] if used else ()
