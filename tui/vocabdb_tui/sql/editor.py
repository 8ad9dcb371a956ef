"""The SQL editor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from vocabdb_tui.keys import key, quiet_key
from vocabdb_tui.sql.completion import completions
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.editor import Editor

_OFFERED = 8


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
        super().__init__(
            language="sql", id="query", placeholder="SELECT … FROM …", highlight_cursor_line=False
        )

    def on_mount(self) -> None:
        self.watch(self.app, "theme", self._match_theme)

    def _match_theme(self) -> None:
        self.theme = "vscode_dark" if self.app.current_theme.dark else "github_light"

    def on_text_area_selection_changed(self) -> None:
        self.update_suggestion()

    def update_suggestion(self) -> None:
        position = len(self.get_text_range((0, 0), self.cursor_location))
        found = completions(self.text, position, self.columns) if self.selection.is_empty else ("", [])
        self._word, self.offers = found
        self._offer()

    def _offer(self) -> None:
        self.suggestion = self.offers[0][len(self._word) :] if self.offers else ""
        names = (
            styled(name, MUTED if index else "bold") for index, name in enumerate(self.offers[:_OFFERED])
        )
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
        self.replace(
            self.offers[0], (row, column - len(self._word)), (row, column), maintain_selection_offset=False
        )

    def action_next_completion(self) -> None:
        self.offers = [*self.offers[1:], self.offers[0]]
        self._offer()
