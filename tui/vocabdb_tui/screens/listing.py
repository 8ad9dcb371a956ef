"""A screen that lists the stored models which match one query, such as all the models that have a given token."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from vocabdb.text import counted, quoted, spelling_of, visible
from vocabdb_tui.messages import OpenModel
from vocabdb_tui.rows import LONGEST_TOKEN, Column, QueryRows, literal, where
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, condensed, fitted, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_KIND_TONES = {"normal": "muted", "unused": "muted", "byte": "note", "added": "success"}
ID_COLUMN = Column("id", width=6, is_number=True, tone="muted")
KIND_COLUMN = Column("kind", width=7, tone=lambda row: _KIND_TONES.get(row["kind"], "warning"))
SPELLING_COLUMN = Column(
    "token",
    "spelling",
    width=10,
    share=2,
    holds_tokens=True,
    text=lambda row: visible(spelling_of(row["token"], row["bytes"])),
    tone="muted",
)


class ListingScreen(Page):
    ABOUT = "The stored models that answer the question in the title. Enter opens one."
    BINDINGS: ClassVar[list[BindingType]] = [key("slash", "search", "search", "Filter by the model's name")]

    def __init__(
        self,
        heading: str,
        columns: Sequence[Column],
        select: str,
        conditions: Sequence[str] = (),
        order: str = "model",
        tab: str = "overview",
        empty: str = "No stored model matches.",
    ) -> None:
        """Build a list of the rows of the query `select`. Enter opens a row's model at its `id`, or else on `tab`."""
        super().__init__(heading)
        self.table = Table(columns, id="listing")
        self.search = SearchBox(self.table, "filter by model")
        self.status = Words(classes="status")
        self._select, self._conditions, self._order, self._tab = select, conditions, order, tab
        self._empty = empty

    def compose_body(self) -> ComposeResult:
        yield self.search.in_bar(self.status)
        yield self.table

    async def begin(self) -> None:
        self.set_focus(self.table)
        self.on_input_changed()

    def reload(self) -> None:
        self.table.reload()

    def on_input_changed(self) -> None:
        words = [f"contains(lower(model), {literal(word)})" for word in self.search.value.lower().split()]
        source = QueryRows(self.db, self._select + where([*self._conditions, *words]), self._order)
        self.table.show(source, self._empty, delay=TYPING_PAUSE)

    def on_table_loaded(self) -> None:
        self.status.show(styled(counted(self.table.total or 0, "row"), MUTED))

    def on_table_selected(self, event: Table.Selected) -> None:
        self.workspace.open(OpenModel(event.row["model"], event.row.get("id"), self._tab))

    def model_in_view(self) -> str | None:
        return self.table.current["model"] if self.table.current else None

    def step_back(self) -> bool:
        return self.search.step_back()

    def action_search(self) -> None:
        self.search.begin()


def who_has(token: bytes) -> ListingScreen:
    """Return the screen that lists the stored models which have a token with the bytes `token`."""
    return ListingScreen(
        f"who has {fitted(condensed(quoted(token, LONGEST_TOKEN)), 28).rstrip()}",
        [Column("model", width=20, share=2), ID_COLUMN, SPELLING_COLUMN, KIND_COLUMN],
        f"SELECT model, id, token, bytes, kind\nFROM find_bytes(from_hex('{token.hex()}'))",
        order="model, id",
    )
