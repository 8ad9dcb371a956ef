"""The playground's widget that draws each model's tokens, with a cursor on one token."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region, Size, clamp
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from vocabdb_tui.cuts import Cutting, Line, lay_out
from vocabdb_tui.text import HEADING, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key


class Picture(ScrollView, can_focus=True, inherit_bindings=False):
    """The widget that draws each model's tokens in the playground. The cursor is on token `position` of model `row`."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("l,right", "step(1)", "token", "The next token"),
        quiet_key("h,left", "step(-1)", "The token before"),
        key("j,down", "row(1)", "model", "The same place in the next model"),
        quiet_key("k,up", "row(-1)", "The same place in the model before"),
        key("n", "dispute", "next ┃", "The next cut that not all models make"),
        quiet_key("g,home", "step(-1000)", "The first token"),
        quiet_key("G,end", "step(1000)", "The last token"),
    ]

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__(id="picture")
        self.cuttings: Sequence[Cutting] = ()
        self.row = self.position = 0
        self._lines: list[Line | Content] = []
        self._shows_ids = self._is_aligned = True

    def show(self, cuttings: Sequence[Cutting], shows_ids: bool, is_aligned: bool) -> None:
        self.cuttings = [c for c in cuttings if c.ends]
        self._shows_ids = shows_ids
        self._is_aligned = is_aligned
        self._lay_out()
        self._move(self.row, self.position)

    def on_resize(self) -> None:
        self._lay_out()
        self._reveal()

    def _lay_out(self) -> None:
        width = max(20, self.size.width - 1)
        self._lines = []
        if self._is_aligned and self.cuttings:
            for band in lay_out(self.cuttings, width, self._shows_ids):
                self._lines += [*band, Content("")]
        for cutting in () if self._is_aligned else self.cuttings:
            bands = lay_out([cutting], width, self._shows_ids, shows_text=False)
            self._lines += [styled(cutting.model, HEADING), *(line for band in bands for line in band), Content("")]
        self.virtual_size = Size(0, max(0, len(self._lines) - 1))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        line = self._lines[index] if index < len(self._lines) else Content("")
        if isinstance(line, Line):
            has_cursor = self.has_focus and line.cutting is self.cuttings[self.row]
            line = line.draw(self.position if has_cursor else None)
        strips = Visual.to_strips(self, line, self.size.width, 1, self.visual_style, pad=True)
        return strips[0] if strips else Strip.blank(self.size.width, self.rich_style)

    def counterpart(self, row: int) -> int:
        """Return the index of the token of model `row` that lies where the token under the cursor begins."""
        if row == self.row:
            return self.position
        own = self.cuttings[self.row].ends
        other = self.cuttings[row].ends
        start = own[self.position - 1] if self.position else 0
        found = bisect_left(other, min(start + 1, own[self.position])) if self._is_aligned else self.position
        return min(found, len(other) - 1)

    def _move(self, row: int, position: int) -> None:
        self.row = clamp(row, 0, max(0, len(self.cuttings) - 1))
        self.position = clamp(position, 0, len(self.cuttings[self.row].ends) - 1) if self.cuttings else 0
        self._reveal()
        self.refresh()
        self.post_message(self.Moved())

    def _own_lines(self) -> list[tuple[int, Line]]:
        lines = ((y, line) for y, line in enumerate(self._lines) if isinstance(line, Line) and not line.is_ids)
        return [(y, line) for y, line in lines if line.cutting is self.cuttings[self.row]]

    def _reveal(self) -> None:
        """Scroll the cursor's token into view, with the other models' tokens for the same text if they fit."""
        for y, line in self._own_lines() if self.has_focus else ():
            if any(cell.position == self.position for cell in line.cells):
                each = 1 + self._shows_ids
                top, height = (y - 1 - self.row * each, 1 + len(self.cuttings) * each) if line.gutter else (y - 1, 2)
                for region in (Region(0, top, 1, height), Region(0, y, 1, each)):
                    self.scroll_to_region(region, animate=False, force=True, immediate=True, x_axis=False)
                return

    def on_focus(self) -> None:
        self._move(self.row, self.position)

    def on_blur(self) -> None:
        self.refresh()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        for line in self._lines[self.scroll_offset.y + offset.y :][:1] if offset else ():
            if offset and isinstance(line, Line) and line.cutting and (found := line.position_at(offset.x)) is not None:
                self._move(self.cuttings.index(line.cutting), found)

    def action_step(self, tokens: int) -> None:
        self._move(self.row, self.position + tokens)

    def action_row(self, rows: int) -> None:
        if 0 <= self.row + rows < len(self.cuttings):
            self._move(self.row + rows, self.counterpart(self.row + rows))

    def action_dispute(self) -> None:
        """Move the cursor to the next token that has a boundary on which the models disagree."""
        if not self.cuttings:
            return
        ends = self.cuttings[self.row].ends
        cuts = [set(cutting.ends) - {0} for cutting in self.cuttings]
        found = sorted({bisect_left(ends, end) for end in set.union(*cuts) - set.intersection(*cuts)})
        self._move(
            self.row, next((each for each in found if each > self.position), found[0] if found else self.position)
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "dispute" or self._is_aligned
