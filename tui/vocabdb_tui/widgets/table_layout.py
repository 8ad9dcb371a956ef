"""The layout of a table: which columns are shown, and how wide."""

from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len

from vocabdb_tui.rows import LONGEST_TOKEN, Column, Order, Row
from vocabdb_tui.text import condensed, fitted, steady

GAP = "  "
_WIDEST_FITTED = 48
_FULL_HEADINGS_FROM = 110
_LONGEST_CELL = 400  # characters; a chat template would be slow to escape and measure whole


def cell(column: Column, row: Row) -> str:
    return steady(column.text_of(row)[:_LONGEST_CELL])


def fitted_cell(column: Column, row: Row, width: int) -> str:
    text = cell(column, row)
    if column.holds_tokens and cell_len(text) > width:
        text = steady(condensed(column.text_of(row)[: 4 * LONGEST_TOKEN])[:_LONGEST_CELL])
    return fitted(text, width, column.is_number)


class Layout:
    """The columns that a table shows, and their widths.

    Widths only grow as rows are seen, so columns do not jump about while one types or scrolls.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.shown: list[tuple[Column, int]] = []
        self._widths = [column.width or 0 for column in columns]
        self._empty = {column.key for column in columns if column.hides_if_empty}

    @property
    def width(self) -> int:
        return sum(width + len(GAP) for _, width in self.shown)

    def measure(self, rows: Sequence[Row]) -> None:
        self._empty = {key for key in self._empty if not any(row[key] for row in rows)}
        for index, column in enumerate(self.columns):
            if column.width is None:
                widest = max((cell_len(cell(column, row)) for row in rows), default=0)
                self._widths[index] = max(self._widths[index], min(widest, _WIDEST_FITTED))

    def arrange(self, room: int) -> None:
        self.shown = []
        for column, width in zip(self.columns, self._widths, strict=True):
            if column.needs <= room and column.key not in self._empty:
                titled = replace(column, title=column.short) if column.short and room < _FULL_HEADINGS_FROM else column
                self.shown.append((titled, column.width or max(width, cell_len(steady(titled.heading)))))
        spare = max(0, room - self.width)
        shares = sum(column.share for column, _ in self.shown) or 1
        self.shown = [(column, width + spare * column.share // shares) for column, width in self.shown]

    def header(self, order: Order | None) -> str:
        """Return the table's line of column headings, with an arrow after the heading of the sorted column."""
        pieces = [" "]
        for column, width in self.shown:
            is_sorted = order is not None and order.key == column.key
            arrow = "↑↓"[order.descending] if order and is_sorted else " "
            pieces.append(fitted(steady(column.heading) + arrow, width + 1, column.is_number) + GAP[1:])
        return "".join(pieces)

    def column_at(self, x: int) -> Column | None:
        for column, width in self.shown:
            x -= width + len(GAP)
            if x < 0:
                return column
        return None
