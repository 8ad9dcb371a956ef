"""Type a text, and watch several models split it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from vocabdb_tui.keys import key
from vocabdb_tui.model_list import model_rows
from vocabdb_tui.rows import Column, Row, count_column
from vocabdb_tui.screens.dialogs import Dialog
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.editor import Editor
from vocabdb_tui.widgets.prose import Scroller, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.splitting import Splitting
from vocabdb_tui.widgets.table import Table

MOST_MODELS = 6  # as many encoders as the API keeps built
_MODELS_AT_FIRST = 3
_FIRST_TEXT = "Hello, world! It costs $1234.50 in 東京 🙂"
_COMMONEST = """SELECT first(model ORDER BY downloads DESC, length(model), model) AS model
FROM models JOIN vocabularies USING (vocab_hash)
WHERE bytes_hash NOT IN (SELECT bytes_hash FROM models JOIN vocabularies USING (vocab_hash) WHERE model IN ?)
GROUP BY bytes_hash ORDER BY sum(downloads) DESC, count(*) DESC, 1 LIMIT ?"""


class PlaygroundScreen(Page):
    ABOUT = (
        "Each model splits the text as you type, with the ids under the tokens. ␣ is a space, and ≠ "
        "shows a text that does not come back the same. It opens with the marked models and the "
        "one that you were on."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("ctrl+o", "pick", "models", "Add or drop a model"),
        key("ctrl+t", "ids", "ids", "Show or hide the ids"),
        key("ctrl+s", "special", "BOS/EOS", "Add the special tokens, or leave them out"),
        key("f1", "help", "help", "This help"),
    ]

    def __init__(self, models: Sequence[str], text: str | None) -> None:
        """With a `text` it shows just these models. Otherwise a lone model gets company."""
        super().__init__("playground")
        self.editor = Editor(id="playground-text", placeholder="Type a text", highlight_cursor_line=False)
        self.panels: dict[str, Splitting] = {}
        self._holder = Scroller(Words(styled("ctrl+o adds or drops a model.", MUTED)), id="splittings")
        self._first_models = list(dict.fromkeys(models))[-MOST_MODELS:]
        self._first_text = text
        self._shows_ids = True
        self._adds_special = False

    def compose_body(self) -> ComposeResult:
        yield self.editor
        yield self._holder

    async def begin(self) -> None:
        draft = self.workspace.draft_text
        self.editor.replace_all(self._first_text or draft or _FIRST_TEXT)
        if not (self._first_text or draft):
            self.editor.select_all()
        self.set_focus(self.editor)
        for model in self._first_models:
            self.toggle(model)
        if len(self.panels) < 2 and self._first_text is None:
            params = [[*self.panels, ""], _MODELS_AT_FIRST - len(self.panels)]
            self.workspace.jobs.start(self, "company", partial(self.db.rows, _COMMONEST, params), self._add_all)

    def _add_all(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if row["model"] not in self.panels:
                self.toggle(row["model"])

    def toggle(self, model: str) -> None:
        if model in self.panels:
            self.panels.pop(model).remove()
        elif len(self.panels) >= MOST_MODELS:
            self.workspace.tell(f"The playground holds {MOST_MODELS} models; drop one first.", "warning")
        else:
            panel = self.panels[model] = Splitting(model)
            panel.shows_ids = self._shows_ids
            self._holder.mount(panel, before=-1)
            panel.split(self.editor.text, self._adds_special)

    def reload(self) -> None:
        for panel in self.panels.values():
            panel.split(self.editor.text, self._adds_special)

    def on_text_area_changed(self) -> None:
        self.workspace.draft_text = self.editor.text
        self.reload()

    def action_pick(self) -> None:
        self.app.push_screen(ModelPicker(self.panels.__contains__, self.toggle))

    def action_ids(self) -> None:
        self._shows_ids = not self._shows_ids
        for panel in self.panels.values():
            panel.shows_ids = self._shows_ids
            panel.draw()

    def action_special(self) -> None:
        self._adds_special = not self._adds_special
        self.set_heading("playground, with special tokens" if self._adds_special else "playground")
        self.reload()

    def action_playground(self) -> None:
        self.set_focus(self.editor)


class ModelPicker(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "choose", "choose")]

    def __init__(self, is_chosen: Callable[[str], bool], toggle: Callable[[str], None]) -> None:
        super().__init__("Add or drop a model", "type to filter · ⏎ add or drop · esc cancel")
        name = Column("model", width=20, share=1, text=lambda r: "● " * is_chosen(r["model"]) + r["model"])
        self.table = Table([name, Column("format", tone="muted"), count_column("vocab_size", "tokens")], id="picker")
        self.table.can_focus = False
        self.search = SearchBox(self.table, "filter")
        self._toggle = toggle

    def compose_body(self) -> ComposeResult:
        yield self.search
        yield self.table

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self.table.show(model_rows(self.db, self.search.value), "No model matches.", delay=TYPING_PAUSE)

    def action_choose(self) -> None:
        self.table.action_select()

    def on_table_selected(self, event: Table.Selected) -> None:
        self._toggle(event.row["model"])
        self.action_close()
