"""The SQL editor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.style import Style
from textual.binding import BindingType
from textual.color import Color
from textual.content import Content
from textual.widgets.text_area import TextAreaTheme

from vocabdb_tui.keys import key, quiet_key
from vocabdb_tui.screens.sql.completion import completions
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.editor import Editor

_OFFERED = 8
_SYNTAX_COLOURS = {
    "text-primary": ("keyword", "keyword.operator", "conditional", "attribute", "type.builtin"),
    "text-secondary": ("function.call",),
    "text-accent": ("type",),
    "text-success": ("string",),
    "text-warning": ("number", "float", "boolean", "parameter"),
    "secondary": ("comment",),
}


class SqlEditor(Editor):
    """The first completion shows after the cursor, and the others in the border below."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab", "complete", "complete", "Take the completion"),
        quiet_key("ctrl+n", "next_completion", "The next completion"),
    ]

    def __init__(self) -> None:
        self.columns: Mapping[str, Sequence[str]] = {}
        self.offers: list[str] = []
        self._word = ""
        super().__init__(language="sql", id="query", placeholder="SELECT … FROM …", highlight_cursor_line=False)

    def on_mount(self) -> None:
        self._match_theme()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._match_theme())

    def _match_theme(self) -> None:
        """The built-in syntax themes bring backgrounds of their own, and hide table names on a light one."""
        colours = self.app.get_css_variables()
        styles = {
            kind: Style(color=Color.parse(colours[variable]).rich_color, italic=kind == "comment")
            for variable, kinds in _SYNTAX_COLOURS.items()
            for kind in kinds
        }
        self.register_theme(TextAreaTheme(self.app.theme, syntax_styles=styles))
        self.theme = self.app.theme

    def on_text_area_selection_changed(self) -> None:
        self.update_suggestion()

    def update_suggestion(self) -> None:
        position = len(self.get_text_range((0, 0), self.cursor_location))
        found = completions(self.text, position, self.columns) if self.selection.is_empty else ("", [])
        self._word, self.offers = found
        self._offer()

    def _offer(self) -> None:
        self.suggestion = self.offers[0][len(self._word) :] if self.offers else ""
        names = (styled(name, MUTED if index else "bold") for index, name in enumerate(self.offers[:_OFFERED]))
        hint = styled("  (^n next)" * (len(self.offers) > 1), MUTED)
        self.border_subtitle = Content("  ").join(names) + hint if self.offers else None
        if self.is_mounted:
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("complete", "next_completion"):
            return bool(self.offers)
        return super().check_action(action, parameters)

    def action_complete(self) -> None:
        row, column = self.cursor_location
        self.replace(self.offers[0], (row, column - len(self._word)), (row, column), maintain_selection_offset=False)

    def action_next_completion(self) -> None:
        self.offers = [*self.offers[1:], self.offers[0]]
        self._offer()
