"""The SQL editor, with syntax colours and completion."""

from typing import ClassVar

from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.color import Color
from textual.widgets import OptionList
from textual.widgets.text_area import Selection, TextAreaTheme

from vocabdb_tui.screens.sql.completion import Names, completions
from vocabdb_tui.text import styled
from vocabdb_tui.widgets.editor import Editor
from vocabdb_tui.widgets.key_bar import key, quiet_key

_WIDEST_LIST = 48
_SYNTAX_COLOURS = {
    "text-primary": ("keyword", "keyword.operator", "conditional", "attribute", "type.builtin"),
    "text-secondary": ("function.call",),
    "text-accent": ("type",),
    "text-success": ("string",),
    "text-warning": ("number", "float", "boolean", "parameter"),
    "secondary": ("comment",),
}


class Offers(OptionList, can_focus=False):
    """The pop-up list of completions beside the SQL editor's cursor."""


class SqlEditor(Editor):
    """The text area for SQL queries, which offers completions as one types or on Tab.

    Tab never moves the focus out of the editor, because the text typed next would be taken for keyboard shortcuts.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab", "complete", "complete", "Take the completion, or list them"),
        quiet_key("down,ctrl+n", "choose(1)", "The next completion"),
        quiet_key("up", "choose(-1)", "The completion before"),
        quiet_key("enter", "take", "Take the completion, once you have moved in the list"),
    ]

    def __init__(self) -> None:
        self.names = Names()
        self.offers: list[str] = []
        self.list = Offers(id="offers-list", compact=True)
        self._word = ""
        self._offered_at: tuple[str, Selection] | None = None
        self._has_chosen = False
        super().__init__(language="sql", id="query", placeholder="SELECT … FROM …", highlight_cursor_line=False)

    def on_mount(self) -> None:
        self._match_theme()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._match_theme())

    def _match_theme(self) -> None:
        """Set the SQL syntax colours from the app's theme.

        Textual's built-in syntax themes bring backgrounds of their own, and hide table names on a light background.
        """
        colours = self.app.get_css_variables()
        styles = {
            kind: Style(color=Color.parse(colours[variable]).rich_color, italic=kind == "comment")
            for variable, kinds in _SYNTAX_COLOURS.items()
            for kind in kinds
        }
        self.register_theme(TextAreaTheme(self.app.theme, syntax_styles=styles))
        self.theme = self.app.theme

    async def _on_key(self, event: events.Key) -> None:
        event.prevent_default()
        await super()._on_key(event)
        if event.is_printable:
            self._offer()

    def action_delete_left(self) -> None:
        was_offering = bool(self.offers)
        super().action_delete_left()
        if was_offering:
            self._offer()

    def on_text_area_selection_changed(self) -> None:
        if self._offered_at != (self.text, self.selection):
            self.withdraw()

    def on_blur(self) -> None:
        self.withdraw()

    def take_names(self, names: Names) -> None:
        """Set the `names` to complete. They load in the background, so also complete a word that is already typed."""
        self.names = names
        if self.has_focus and not self.offers and self._offered_at == (self.text, self.selection):
            self._offer()

    def _offer(self) -> None:
        position = len(self.get_text_range((0, 0), self.cursor_location))
        self._word, self.offers = completions(self.text, position, self.names) if self.selection.is_empty else ("", [])
        self._offered_at = (self.text, self.selection)
        self._has_chosen = False
        self.list.display = bool(self.offers)
        if self.offers:
            self._show_list()

    def _show_list(self) -> None:
        self.list.set_options(styled(name.removesuffix("'")) for name in self.offers)
        self.list.highlighted = 0
        width = min(_WIDEST_LIST, max(map(len, self.offers)) + 4)
        x, y = self.cursor_screen_offset
        self.list.styles.width = width
        self.list.styles.offset = (max(0, min(x - len(self._word) - 1, self.screen.size.width - width)), y + 1)

    def withdraw(self) -> bool:
        """Close the list of completions, and return whether it was open."""
        was_open = bool(self.offers)
        self.offers = []
        self.list.display = False
        return was_open

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("choose", "take"):
            return bool(self.offers) and (action == "choose" or self._has_chosen)
        return super().check_action(action, parameters)

    def action_complete(self) -> None:
        if not self.offers:
            self._offer()
        else:
            self.action_take()

    def action_take(self) -> None:
        (row, column) = self.cursor_location
        offer = self.offers[self.list.highlighted or 0]
        self.replace(offer, (row, column - len(self._word)), (row, column), maintain_selection_offset=False)
        self.withdraw()

    def action_choose(self, step: int) -> None:
        self._has_chosen = True
        self.list.highlighted = ((self.list.highlighted or 0) + step) % len(self.offers)
