"""The dialog that picks a stored model to compare: in a diff, in the playground or on the cost screen."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from vocabdb import VocabdbError
from vocabdb_tui.model_list import model_rows
from vocabdb_tui.rows import Column, count_column
from vocabdb_tui.screens.dialogs import Dialog
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table


class ModelPicker(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "choose", "choose")]

    def __init__(
        self, is_chosen: Callable[[str], bool], choose: Callable[[str], None], heading: str = "Add or drop a model"
    ) -> None:
        super().__init__(heading, "type to filter · ⏎ choose · esc cancel")
        name = Column("model", width=20, share=1, text=lambda r: "● " * is_chosen(r["model"]) + r["model"])
        self.table = Table([name, Column("format", tone="muted"), count_column("vocab_size", "tokens")], id="picker")
        self.table.can_focus = False
        self.search = SearchBox(self.table, "filter")
        self._choose = choose

    def compose_body(self) -> ComposeResult:
        yield self.search
        yield self.table

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        try:
            self.table.show(model_rows(self.db, self.search.value), "No model matches.", delay=TYPING_PAUSE)
        except VocabdbError as error:
            self.table.fail(str(error))

    def action_choose(self) -> None:
        self.table.action_select()

    def on_table_selected(self, event: Table.Selected) -> None:
        self.action_close()
        self._choose(event.row["model"])
