"""The explorer's table widget, which draws only the visible rows and fetches them a page at a time."""

import asyncio
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size, clamp
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vocabdb.text import cell_text, visible
from vocabdb_tui.messages import OpenSql
from vocabdb_tui.rows import Column, Order, Row, Rows
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.table_layout import GAP, Layout, fitted_cell
from vocabdb_tui.workspace import InWorkspace

PAGE_ROWS = 200
_PAGES_KEPT = 12
_SIDEWAYS_STEP = 12
_TONES = ("header", "cursor", "muted", "error", "warning", "note", "success", "strong")


class Table(InWorkspace, ScrollView, can_focus=True, inherit_bindings=False):
    """A table widget that fetches its rows in the background, a page at a time.

    `total` is None until the rows are counted. `problem` is the error that kept them from loading, and is shown in
    their place.
    """

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"table--{tone}" for tone in _TONES}
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "select", "open", "Drill into the row"),
        key("s", "sort", "sort", "Sort by the next column (or click its heading)"),
        quiet_key("S", "reverse", "Reverse the order"),
        key("v", "sql", "as SQL", "View this list as the SQL behind it"),
        quiet_key("y", "copy", "Copy the row"),
        quiet_key("j,down", "move(1)", "Down"),
        quiet_key("k,up", "move(-1)", "Up"),
        quiet_key("h,left", "slide(-1)", "Scroll left"),
        quiet_key("l,right", "slide(1)", "Scroll right"),
        quiet_key("pagedown,ctrl+d", "leap(1)", "A page down"),
        quiet_key("pageup,ctrl+u", "leap(-1)", "A page up"),
        quiet_key("g,home", "first", "The first row"),
        quiet_key("G,end", "last", "The last row"),
    ]

    @dataclass
    class Event(Message):
        table: "Table"

        @property
        def control(self) -> "Table":
            return self.table

    class Loaded(Event):
        """The message that a table has finished loading: its rows are counted, or its `problem` holds the error."""

    class Highlighted(Event):
        """The message that the row under a table's cursor has changed."""

    @dataclass
    class Selected(Event):
        row: Row

    def __init__(self, columns: Sequence[Column] = (), *, id: str, has_header: bool = True) -> None:
        super().__init__(id=id)
        self.source: Rows | None = None
        self.order: Order | None = None
        self.total: int | None = None
        self.problem: str | None = None
        self.cursor = self._wanted_cursor = 0
        self.search = ""
        self.is_loading = False
        self._header_rows = int(has_header)
        self._grid = Layout(columns)
        self._pages: dict[int, Sequence[Row]] = {}
        self._wanted: tuple[int, ...] = ()
        self._placeholder = ""
        self._base = Style()
        self._tones: dict[str, Style] = {}
        self._selects_when_loaded = False
        self._rows_came = asyncio.Event()

    @property
    def current(self) -> Row | None:
        return self.row_at(self.cursor)

    @property
    def sql(self) -> str | None:
        return self.source.sql_in(self.order) if self.source else None

    @property
    def _body_height(self) -> int:
        return max(1, self.scrollable_content_region.height - self._header_rows)

    @property
    def _is_behind(self) -> bool:
        return self.is_loading or bool(self.total and self.current is None)

    async def catch_up(self) -> None:
        """Wait until the row under the cursor has loaded. Return at once if the source of rows may be slow."""
        while self._is_behind and self.source is not None and self.source.is_quick:
            self._rows_came.clear()
            await self._rows_came.wait()

    def row_at(self, index: int) -> Row | None:
        page = self._pages.get(index // PAGE_ROWS, ())
        return page[index % PAGE_ROWS] if index % PAGE_ROWS < len(page) else None

    def show(self, source: Rows, empty: str = "Nothing here.", cursor: int = 0, delay: float = 0) -> None:
        """Start loading the rows of `source` into the table. The text `empty` is shown if there are none.

        The old rows stay until the new ones have loaded, so that typing does not flicker.
        """
        if source is not self.source and cursor == 0:
            self.scroll_to(x=0, animate=False, force=True)
        self.source, self.is_loading, source.search = source, True, self.search
        self._wanted_cursor = cursor
        if self.order and source.columns and all(column.key != self.order.key for column in source.columns):
            self.order = None
        self._stop_paging()
        work = partial(source.open, self.order, PAGE_ROWS)
        self.workspace.jobs.start(self, "open", work, partial(self._opened, empty, cursor), self.fail, delay)

    @property
    def place(self) -> int:
        """The index of the cursor's row, or of the row that it will be on once loading ends. A reload keeps it."""
        return self._wanted_cursor if self.is_loading else self.cursor

    def reload(self) -> None:
        if self.source is not None:
            self.show(self.source, self._placeholder, self.place)

    def narrow(self, search: str, delay: float = 0) -> None:
        self.search = search
        if self.source is not None:
            self.show(self.source, self._placeholder, delay=delay)

    def say(self, message: str) -> None:
        """Stop any loading, and show `message` in place of the table's rows."""
        self._clear(message, problem=None)

    def fail(self, problem: str) -> None:
        self._clear(self._placeholder, problem)

    def _clear(self, placeholder: str, problem: str | None) -> None:
        self.source = None if problem is None else self.source
        self.workspace.jobs.cancel(self, "open")
        self._stop_paging()
        self._settle(None, {}, placeholder, problem, 0)

    def _stop_paging(self) -> None:
        self.workspace.jobs.cancel(self, "pages")
        self._wanted = ()

    def _opened(self, empty: str, cursor: int, opened: tuple[int, Sequence[Row]]) -> None:
        total, first = opened
        if self.source is not None and self.source.columns and self.source.columns is not self._grid.columns:
            self._grid = Layout(self.source.columns)
        self._grid.measure(first)
        self._settle(total, {0: first}, empty, None, cursor)

    def _settle(
        self,
        total: int | None,
        pages: dict[int, Sequence[Row]],
        placeholder: str,
        problem: str | None,
        cursor: int,
    ) -> None:
        self.total, self._pages, self._placeholder, self.problem = total, pages, placeholder, problem
        self.is_loading = False
        self._arrange()
        self.post_message(self.Loaded(self))
        self.move_to(cursor)
        self.refresh_bindings()
        self._note_arrival()

    def _arrange(self) -> None:
        self._grid.arrange(self.size.width - self.styles.scrollbar_size_vertical)
        self.virtual_size = Size(self._grid.width, self.total + self._header_rows) if self.total else Size()
        self.refresh()

    def on_resize(self) -> None:
        self._arrange()
        self._fetch_visible()

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._fetch_visible()

    def _fetch_visible(self) -> None:
        source = self.source
        order = self.order
        if source is None or not self.total or self.is_loading:
            return
        top = self.scroll_offset.y
        height = self._body_height
        near = range(max(0, top - height) // PAGE_ROWS, min(self.total - 1, top + 2 * height) // PAGE_ROWS + 1)
        wanted = tuple(sorted({*near, self.cursor // PAGE_ROWS} - self._pages.keys()))
        if wanted and wanted != self._wanted:
            self._wanted = wanted

            def fetch() -> dict[int, Sequence[Row]]:
                return {number: source.page(order, number * PAGE_ROWS, PAGE_ROWS) for number in wanted}

            self.workspace.jobs.start(self, "pages", fetch, self._take_pages, self.fail)

    def _take_pages(self, pages: dict[int, Sequence[Row]]) -> None:
        here = self.cursor // PAGE_ROWS
        kept = sorted(self._pages, key=lambda number: number == here)[-_PAGES_KEPT:]
        self._pages = {number: self._pages[number] for number in kept} | pages
        self._wanted = ()
        for page in pages.values():
            self._grid.measure(page)
        self._arrange()
        self._fetch_visible()  # in case a page in view was among those dropped
        if here in pages:
            self.post_message(self.Highlighted(self))
            self._note_arrival()

    def move_to(self, index: int) -> None:
        self.cursor = clamp(index, 0, max(0, (self.total or 0) - 1))
        top = clamp(self.scroll_offset.y, self.cursor - self._body_height + 1, self.cursor)
        self.scroll_to(y=top, animate=False, force=True)
        self._fetch_visible()
        self.refresh()
        self.post_message(self.Highlighted(self))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Draw the visible lines. Styles are slow to work out, so that is done here once for all of them."""
        self._base = self.rich_style
        styles = {name: self.get_component_rich_style(f"table--{name}") for name in _TONES}
        self._tones = {name: Style(color=style.color, bold=style.bold) for name, style in styles.items()}
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        base = self._base
        index = self.scroll_offset.y + y - self._header_rows
        if not self.total:
            return self._message_line(y).adjust_cell_length(width, base)
        if y < self._header_rows:
            base = self.get_component_rich_style("table--header")
            segments = [Segment(self._grid.header(self.order), base)]
        else:
            base = self._style_at(index)
            segments = self._row_segments(index, base)
        return self._in_view(Strip(segments), base)

    def _in_view(self, line: Strip, base: Style) -> Strip:
        return line.crop_extend(self.scroll_offset.x, self.scroll_offset.x + self.size.width, base)

    def _style_at(self, index: int) -> Style:
        return self.get_component_rich_style("table--cursor") if index == self.cursor else self._base

    def _row_segments(self, index: int, base: Style) -> list[Segment]:
        row = self.row_at(index)
        if row is None:
            return [Segment(" …" if index < (self.total or 0) else "", base + self._tones["muted"])]
        is_plain = index == self.cursor and self.has_focus  # tones are hard to read on the cursor's colour
        segments = [Segment(" ", base)]
        for column, width in self._grid.shown:
            tone = None if is_plain else column.tone_of(row)
            text = fitted_cell(column, row, width) + GAP
            segments.append(Segment(text, base + self._tones[tone] if tone else base))
        return segments

    def _message_line(self, y: int) -> Strip:
        is_unmatched = self.search and self.total == 0
        paragraphs = (self.problem or ("No row matches." if is_unmatched else self._placeholder)).split("\n")
        width = max(10, self.size.width - 4)
        wrapped = [line for text in paragraphs for line in textwrap.wrap(visible(text), width) or [""]]
        text = wrapped[y - 1] if 0 < y <= len(wrapped) else ""
        return Strip([Segment(f"  {text}", self._base + self._tones["error" if self.problem else "muted"])])

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not self.total:
            return
        index = self.scroll_offset.y + offset.y - self._header_rows
        if offset.y < self._header_rows:
            self._sort_by_click(self._column_at(offset.x))
        elif index < self.total:
            self.move_to(index)
            if event.chain == 2:
                self.action_select()

    def _column_at(self, x: int) -> Column | None:
        return self._grid.column_at(x + self.scroll_offset.x)

    def _sort_by_click(self, column: Column | None) -> None:
        if column is None or not column.heading or not self.check_action("sort", ()):
            return
        if self.order and self.order.key == column.key:
            self.action_reverse()
        else:
            self._sort(Order(column.key, column.largest_first))

    def _sort(self, order: Order | None) -> None:
        self.order = order
        if self.source is not None:
            self.show(self.source, self._placeholder)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("sort", "reverse"):
            return self.source is not None and self.source.can_sort and bool(self.total)
        return action != "sql" or self.sql is not None

    def action_sort(self) -> None:
        """Sort the table by the next column, or return to the default order after the last column."""
        columns = [column for column, _ in self._grid.shown if column.heading]
        keys = [column.key for column in columns]
        following = columns[keys.index(self.order.key) + 1 :] if self.order and self.order.key in keys else columns
        self._sort(Order(following[0].key, following[0].largest_first) if following else None)

    def action_reverse(self) -> None:
        first = next((Order(column.key) for column, _ in self._grid.shown if column.heading), None)
        if order := self.order or first:
            self._sort(Order(order.key, not order.descending))

    def action_select(self) -> None:
        """Post `Selected` for the row under the cursor: now, or as soon as that row has loaded."""
        self._selects_when_loaded = self._is_behind
        if not self._is_behind and self.current is not None:
            self.post_message(self.Selected(self, self.current))

    def _note_arrival(self) -> None:
        self._rows_came.set()
        if self._selects_when_loaded:
            self.action_select()

    def action_sql(self) -> None:
        self.workspace.open(OpenSql(self.sql))

    def action_copy(self) -> None:
        if (row := self.current) is not None:
            cells = (cell_text(row[column.key]) for column in self._grid.columns if column.heading)
            self.app.copy_to_clipboard("\t".join(cells))
            self.workspace.tell("Copied the row.")

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_leap(self, pages: int) -> None:
        self.move_to(self.cursor + pages * self._body_height)

    def action_slide(self, steps: int) -> None:
        self.scroll_to(x=self.scroll_offset.x + steps * _SIDEWAYS_STEP, animate=False)

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(self.total or 0)
