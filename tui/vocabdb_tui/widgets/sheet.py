"""A spreadsheet-like table widget, whose cursor is on one cell and whose first column stays in view."""

from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import clamp
from textual.strip import Strip

from vocabdb_tui.rows import Column, Order, Row, Rows
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.table import Table
from vocabdb_tui.widgets.table_layout import GAP


class Sheet(Table):
    """A spreadsheet-like table whose cursor is on one cell, not a whole row. `column` is that cell's column index."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"sheet--row"}
    BINDINGS: ClassVar[list[BindingType]] = [
        key("s", "sort", "sort", "Sort by the cursor's column: up, down, then as it came"),
        quiet_key("h,left", "slide(-1)", "A column to the left"),
        quiet_key("l,right", "slide(1)", "A column to the right"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.column = 0

    def start(self, source: Rows, empty: str) -> None:
        """Show the rows of `source`, or the text `empty` if it has none. Reset the order, search and cursor."""
        self.order, self.search, self.column = None, "", 0
        self.show(source, empty)

    def _edge(self, column: int) -> int:
        """Return the x position at which the column with the index `column` begins."""
        return sum(width + len(GAP) for _, width in self._grid.shown[:column])

    @property
    def _first_width(self) -> int:
        """The width that stays in view when the table scrolls sideways: the first column, up to half the screen."""
        return min(self._edge(1), self.size.width // 2)

    @property
    def _frozen(self) -> int:
        return self._first_width if self.scroll_offset.x else 0

    def _in_view(self, line: Strip, base: Style) -> Strip:
        frozen = self._frozen
        left = self.scroll_offset.x
        if not frozen:
            return super()._in_view(line, base)
        rule = Strip([Segment("│", base + self._tones["muted"])])
        rest = line.crop_extend(left + frozen + 1, left + self.size.width, base)
        return Strip.join([line.crop_extend(0, frozen, base), rule, rest])

    def _style_at(self, index: int) -> Style:
        return self.get_component_rich_style("sheet--row") if index == self.cursor else self._base

    def _row_segments(self, index: int, base: Style) -> list[Segment]:
        segments = super()._row_segments(index, base)
        if index == self.cursor and self.column + 1 < len(segments):
            text = segments[self.column + 1].text.removesuffix(GAP)
            cursor = Segment(text, self.get_component_rich_style("table--cursor"))
            segments[self.column + 1 : self.column + 2] = [cursor, Segment(GAP, base)]
        return segments

    def _opened(self, empty: str, cursor: int, opened: tuple[int, Sequence[Row]]) -> None:
        super()._opened(empty, cursor, opened)
        self.action_slide(0)

    def _column_at(self, x: int) -> Column | None:
        return self._grid.column_at(x if x < self._frozen else x + self.scroll_offset.x)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and (column := self._column_at(offset.x)):
            self.column = list(self._grid.columns).index(column)

    def action_slide(self, steps: int) -> None:
        self.column = clamp(self.column + steps, 0, max(0, len(self._grid.shown) - 1))
        room = self.scrollable_content_region.width
        frozen = self._first_width
        stops = [0, *(self._edge(column) - frozen for column in range(1, self.column + 1))]  # no column is cut short
        least = max(self.scroll_offset.x, self._edge(self.column + 1) - room)
        self.scroll_to(x=next((stop for stop in stops if stop >= least), stops[-1]), animate=False, force=True)
        self.refresh()

    def action_sort(self) -> None:
        if self._grid.shown:
            up = Order(self._grid.shown[self.column][0].key)
            down = Order(up.key, descending=True)
            self._sort({up: down, down: None}.get(self.order, up) if self.order else up)
