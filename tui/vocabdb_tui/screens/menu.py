"""A dialog that asks for one of a few things."""

from collections.abc import Callable, Mapping

from textual.app import ComposeResult

from vocabdb_tui.screens.dialogs import Dialog
from vocabdb_tui.text import styled
from vocabdb_tui.widgets.menu import Menu


class MenuDialog(Dialog):
    def __init__(self, heading: str, values: Mapping[str, str], choose: Callable[[str], object]) -> None:
        """`values` are by label."""
        super().__init__(heading, "⏎ choose · esc cancel")
        self._values = values
        self._choose = choose

    def compose_body(self) -> ComposeResult:
        yield Menu(*map(styled, self._values))

    def on_option_list_option_selected(self, event: Menu.OptionSelected) -> None:
        self.action_close()
        self._choose(list(self._values.values())[event.option_index])
