"""Formatting of tables and wrapped paragraphs as plain aligned text.

Rich's tables are not used, since Rich takes longer to import than a query takes to run.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any

import click

from vocabdb.text import cell_text, visible

_GAP = "  "
_NARROWEST = 12
_WIDEST_PADDED = 120
_ROWS_MEASURED = 1000
_PROSE_WIDTH = 100
_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fitted(text: str, width: int, is_number: bool, is_cut: bool) -> str:
    if is_cut and width_of(text) > width:
        from rich.cells import set_cell_size

        return set_cell_size(text, width - 1) + "…"
    padding = " " * (width - width_of(text))
    return padding + text if is_number else text + padding


def table_lines(
    names: Sequence[str | None], rows: Iterable[Sequence[Any]], fits_terminal: bool = False
) -> Iterator[str]:
    """Yield the lines of an aligned text table, with the column `names` as its header.

    With `fits_terminal` the widest columns shrink to fit, and a cut cell ends in an ellipsis. Only the first rows set
    the widths, so that the rest can be streamed; a later, wider cell pushes its neighbours aside.
    """
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))
    cells = [[cell_text(value) for value in row] for row in (names, *first)]
    natural = [max(width_of(row[i]) for row in cells) for i in range(len(names))]
    widths = list(natural) if fits_terminal else [min(width, _WIDEST_PADDED) for width in natural]
    is_number = [any(type(row[i]) in (int, float) for row in first) for i in range(len(names))]
    room = shutil.get_terminal_size().columns - len(_GAP) * (len(names) - 1)
    while fits_terminal and sum(widths) > room and max(widths) > _NARROWEST:
        widest = widths.index(max(widths))
        widths[widest] = max(_NARROWEST, widths[widest] * 19 // 20)
    is_cut = [fits_terminal and width < full for width, full in zip(widths, natural, strict=True)]
    all_cells = chain(cells, ([cell_text(value) for value in row] for row in rows))
    lines = (_GAP.join(map(_fitted, row, widths, is_number, is_cut)).rstrip() for row in all_cells)
    yield click.style(next(lines), bold=True)
    yield from lines


def prose_width() -> int:
    return min(shutil.get_terminal_size().columns, _PROSE_WIDTH)


def wrapped(text: str, first: str = "", rest: str | None = None) -> str:
    """Return `text` after the prefix `first`, wrapped to the terminal's width with a hanging indent (or `rest`).

    If stdout is not a terminal, the text stays on one line so that `grep` can match it.
    """
    if not sys.stdout.isatty():
        return first + text
    indent = " " * len(click.unstyle(first)) if rest is None else rest
    opening = " " * len(click.unstyle(first))
    lines = textwrap.fill(text, prose_width(), initial_indent=opening, subsequent_indent=indent, break_on_hyphens=False)
    return first + lines[len(opening) :]


def token_lines(token_ids: list[int], values: list[bytes], masked: list[int] | None = None) -> Iterator[str]:
    """Yield lines of tokens, each with a line of their ids below. A third line puts ^ under the `masked` positions."""
    marked = {*(masked or ())}
    height = 3 if masked else 2
    row = ["  "] * 3
    used = 0
    for position, (token_id, value, colour) in enumerate(zip(token_ids, values, cycle(_COLOURS))):
        shown = visible(value).replace(" ", "·")
        width = max(width_of(shown), len(str(token_id))) + 1
        if used and used + width > prose_width() - 2:
            yield from row[:height]
            row = ["  "] * 3
            used = 0
        row[0] += click.style(shown, fg=colour, bold=True) + " " * (width - width_of(shown))
        row[1] += click.style(str(token_id).ljust(width), fg=colour)
        row[2] += ("^" * (width - 1) * (position in marked)).ljust(width)
        used += width
    yield from row[:height] if used else ()
