"""The model screen's bytes tab: a grid of the 256 byte values, and the list of the characters that are lost."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from vocabdb import Database
from vocabdb.text import counted, listed, quoted, spelling_of
from vocabdb_tui.messages import OpenPlayground, OpenSql
from vocabdb_tui.rows import Column, QueryRows, Row
from vocabdb_tui.screens.model import Pane, overview_of
from vocabdb_tui.screens.model.token_detail import code_point, name_of
from vocabdb_tui.text import MUTED, lines, steady, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.table import Table

_SIDE = 16
_WHITE_SPACE = {0x09: "⇥", 0x0A: "↵", 0x20: "␣"}
# Each state has a sign as well as a colour.
_LOOKS = {
    "present": ("·", "$text-success on $success 14%"),
    "duplicated": ("=", "$text-secondary on $secondary 22%"),
    "fallback only": ("~", "$text-primary on $primary 22%"),
    "harmless": ("○", MUTED),
    "effect unknown": ("?", "$foreground on $foreground 12%"),
    "lost": ("✗", "bold $text-error on $error 30%"),
}
_FATES = {
    "dropped": "text that needs it loses it silently",
    "unknown token": "text that needs it gets the unknown token",
    "encoding fails": "text that needs it cannot be encoded",
}
_QUERY = """SELECT byte, ids, spellings, effect,
  CASE WHEN is_loss THEN 'lost' WHEN NOT is_loss THEN 'harmless' WHEN in_utf8 THEN 'effect unknown'
    WHEN len(ids) > 1 THEN 'duplicated' WHEN is_fallback THEN 'fallback only' ELSE 'present' END AS state
FROM range(256) AS every(byte)
LEFT JOIN (SELECT byte, effect, in_utf8, is_loss FROM missing_bytes WHERE {is_own}) USING (byte)
LEFT JOIN (
  SELECT ('0x' || hex(bytes))::INT AS byte, list(id ORDER BY id) AS ids,
    list(token ORDER BY id) AS spellings, bool_and(kind = 'byte') AS is_fallback
  FROM tokens WHERE {is_own} AND octet_length(bytes) = 1 GROUP BY bytes
) USING (byte)
ORDER BY byte"""
_LOST_ORDER = r"NOT regexp_matches(character, '[\pL\pN\pP\pS]'), character"  # what can be seen comes first
_LOST_COLUMNS = (
    Column("character", "lost", width=13, text=lambda row: _with_code(row["character"])),
    Column("effect", needs=30, tone="error"),
    Column("name", "", needs=44, width=12, share=1, text=lambda row: name_of(row["character"]), tone="muted"),
)


class ByteGrid(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        quiet_key("h,left", "move(-1)", "Left"),
        quiet_key("l,right", "move(1)", "Right"),
        quiet_key("j,down", f"move({_SIDE})", "Down"),
        quiet_key("k,up", f"move(-{_SIDE})", "Up"),
    ]

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.cells: list[Row] = []
        self.cursor = 0

    @property
    def _cell_width(self) -> int:
        return max(4, min(8, self.size.width // _SIDE))

    @property
    def _cell_height(self) -> int:
        return 2 if self.size.height >= 2 * _SIDE else 1

    def render(self) -> Content:
        rows = []
        for start in range(0, len(self.cells), _SIDE):
            cells = self.cells[start : start + _SIDE]
            labels = (_code_of, _character_of) if self._cell_height > 1 else (self._on_one_line,)
            rows += [Content("").join(self._cell(cell, label(cell)) for cell in cells) for label in labels]
        return lines(rows)

    def _on_one_line(self, cell: Row) -> str:
        """Return a byte's one-line label in the grid: its hex code and character, shortened if both do not fit."""
        code = _code_of(cell)
        character = _character_of(cell)
        if self._cell_width > len(code) + 1:
            return code + (character or " ")
        return f" {character}{code[-1]}" if character else code

    def _cell(self, cell: Row, text: str) -> Content:
        style = "bold reverse" if cell["byte"] == self.cursor else _LOOKS[cell["state"]][1]
        return styled(text.center(self._cell_width - 1), style) + " "

    def move_to(self, byte: int) -> None:
        if 0 <= byte < _SIDE * _SIDE:
            self.cursor = byte
            self.refresh()
            self.post_message(self.Moved())

    def action_move(self, step: int) -> None:
        self.move_to(self.cursor + step)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.x < self._cell_width * _SIDE:
            self.move_to(offset.y // self._cell_height * _SIDE + offset.x // self._cell_width)


class BytesPane(Pane):
    ABOUT = (
        "A cell for each byte. Present (·): one token holds it alone. Duplicated (=): several do. Fallback "
        "only (~): just a <0xNN> piece does. The others have no token. Lost (✗): so text is lost, which alone is a "
        "fault. Harmless (○): no text is lost, as where the normalizer rewrites it. Unknown (?): the files are not "
        "enough to tell. Beside the grid are the characters of ASCII, Latin-1 and common punctuation that the model "
        "loses. Tab goes there, and Enter shows one in the playground."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "tokens", "tokens", "Show the tokens of this byte"),
        key("n", "next_state", "next kind", "The next byte that is in another state"),
        key("v", "sql", "as SQL", "View the map as the SQL behind it"),
    ]

    @dataclass
    class TokensWanted(Message):
        byte: int
        ids: list[int]

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.grid = ByteGrid()
        self.legend = Words(id="legend")
        self.detail = Words(id="byte-detail")
        self.losses = Words(id="losses")
        self.lost = Table(_LOST_COLUMNS, id="lost")
        self.lost.display = False
        self._query = _QUERY.format(is_own=self.is_own)

    def compose(self) -> ComposeResult:
        yield self.legend
        yield self.losses
        with Horizontal(id="bytes-body"):
            yield self.grid
            yield self.lost
        yield self.detail

    def take_focus(self) -> None:
        self.screen.set_focus(self.grid)

    def reload(self) -> None:
        self.workspace.jobs.start(self, "bytes", partial(self._cells, self.db), self._take, self._fail)
        self.workspace.jobs.start(self, "losses", self._losses, self.losses.show, lambda _: None)
        select = f"SELECT character, effect\nFROM missing_characters\nWHERE {self.is_own}"
        self.lost.show(QueryRows(self.db, select, _LOST_ORDER), cursor=self.lost.place)

    def _losses(self) -> Content:
        overview = overview_of(self.db, self.model)
        count = sum(map(len, (overview.lost_characters or {}).values()))
        if not count:
            return styled(f"Lost characters: {overview.lost_summary}", MUTED)
        return styled(f"{counted(count, 'lost character')}: ", "bold $text-error") + styled(overview.lost_summary)

    def on_table_loaded(self) -> None:
        self.lost.display = bool(self.lost.total)

    @on(Table.Highlighted)
    @on(events.DescendantFocus)
    @on(ByteGrid.Moved)
    def _describe(self) -> None:
        if self.lost.has_focus and (row := self.lost.current):
            title = f"{_with_code(row['character'])} {name_of(row['character'])}: "
            self.detail.show(styled(title, "bold") + styled(_FATES[row["effect"]]))
        elif self.grid.cells:
            self.detail.show(_described(self.grid.cells[self.grid.cursor]))

    def on_table_selected(self, event: Table.Selected) -> None:
        character = event.row["character"]
        self.workspace.open(OpenPlayground([self.model], f"{character} a{character}a"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Leave the keys to the list of lost characters while it has the focus."""
        return self.screen.focused is not self.lost

    def step_back(self) -> bool:
        was_in_list = self.screen.focused is self.lost
        self.take_focus()
        return was_in_list

    def _cells(self, db: Database) -> list[Row]:
        """Query the state of each of the 256 bytes. Raise for a removed model, which would seem to lack no byte."""
        if not db.rows(f"SELECT 1 FROM models WHERE {self.is_own}"):
            db.require_stored(self.model)
        return [*db.rows(self._query)]

    def _fail(self, message: str) -> None:
        self._take([])
        self.detail.show(styled(message, "$text-error"))

    def _take(self, cells: list[Row]) -> None:
        self.grid.cells = cells
        counts = Counter(cell["state"] for cell in cells)
        keys = (
            styled(f" {sign} ", style) + f" {counts[state]} {state}"
            for state, (sign, style) in _LOOKS.items()
            if counts[state]
        )
        self.legend.show(Content("Bytes ") + Content("  ").join(keys))
        self.go_to(self.grid.cursor)

    def go_to(self, byte: int) -> None:
        self.grid.move_to(byte)

    def action_tokens(self) -> None:
        if self.grid.cells and (ids := self.grid.cells[self.grid.cursor]["ids"]):
            self.post_message(self.TokensWanted(self.grid.cursor, ids))

    def action_next_state(self) -> None:
        cells = self.grid.cells
        here = self.grid.cursor
        onward = (cell["byte"] for cell in cells[here:] + cells[:here] if cell["state"] != cells[here]["state"])
        self.go_to(next(onward, here))

    def action_sql(self) -> None:
        self.workspace.open(OpenSql(self._query))


def _with_code(character: str) -> str:
    return f"{code_point(character)} {quoted(character)}"


def _code_of(cell: Row) -> str:
    return f"{cell['byte']:02X}{_LOOKS[cell['state']][0]}"


def _character_of(cell: Row) -> str:
    return chr(cell["byte"]) if 0x20 < cell["byte"] < 0x7F else _WHITE_SPACE.get(cell["byte"], "")


def _described(cell: Row) -> Content:
    title = styled(f"0x{cell['byte']:02X} {quoted(bytes([cell['byte']]))}  {cell['state']}: ", "bold")
    if cell["state"] == "harmless":
        return title + styled(f"no token holds it alone ({cell['effect']})", MUTED)
    if cell["state"] == "effect unknown":
        return title + styled("no token holds it alone, and no text could be encoded to see what becomes of it", MUTED)
    if cell["state"] == "lost":
        return title + styled(_FATES[cell["effect"]])
    spellings = (spelling_of(token, bytes([cell["byte"]])) for token in cell["spellings"] or ())
    pairs = zip(cell["ids"] or (), spellings, strict=True)
    holders = [f"id {token_id} spelled {steady(quoted(spelling))}" for token_id, spelling in pairs]
    return title + styled(listed(holders) or "only beside a word boundary")
