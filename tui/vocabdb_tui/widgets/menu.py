"""A short list to choose from."""

from typing import ClassVar

from textual.binding import BindingType
from textual.widgets import OptionList

from vocabdb_tui.keys import key, quiet_key


class Menu(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "select", "choose", "Choose"),
        quiet_key("j,down", "cursor_down", "Down"),
        quiet_key("k,up", "cursor_up", "Up"),
    ]
