"""The cost screen: a bar chart of how many tokens each text takes under several models."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from vocabdb import Database
from vocabdb.errors import CannotEncodeError
from vocabdb.text import quoted
from vocabdb_tui.drawing import bar
from vocabdb_tui.messages import OpenModel
from vocabdb_tui.model_list import starting_models
from vocabdb_tui.rows import Column, ListRows, Row, count_column, stored_target
from vocabdb_tui.screens.dialogs import FormDialog, Question
from vocabdb_tui.screens.page import Page
from vocabdb_tui.screens.picker import ModelPicker
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table

_MODELS_AT_FIRST = 4
_BESIDE_NAMES_AND_BARS = 44  # columns


class CostScreen(Page):
    ABOUT = (
        "The tokens that each text takes under each model, the best first; shorter is cheaper. A model that loses "
        "bytes or gives unknown tokens comes last, whatever its count. The first texts say the same in ten languages."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Keep the rows of one text or model"),
        key("ctrl+o", "pick", "models", "Add or drop a model"),
        key("e", "type", "type a text", "Count a text that you type or paste"),
        key("f", "files", "a file", "Count a file or a folder of your own"),
    ]

    def __init__(self, models: Sequence[str]) -> None:
        super().__init__("cost")
        self.models = list(models)
        self.table = Table(id="costs")
        self.search = RowFilter(self.table)
        self.status = Words(id="cost-status")
        self._sources: list[str] = []
        self._text: str | None = None

    def compose_body(self) -> ComposeResult:
        yield self.status
        yield self.search
        yield self.table

    async def begin(self) -> None:
        self.set_focus(self.table)
        count = _MODELS_AT_FIRST - len(self.models) if len(self.models) < 2 else 0
        self.workspace.jobs.start(self, "company", partial(starting_models, self.db, self.models, count), self._add_all)

    def _add_all(self, models: Sequence[str]) -> None:
        self.models += models
        self._count()

    def _count(self) -> None:
        what = quoted(self._text, 40) if self._text else next(iter(self._sources), "one passage in ten languages")
        self.status.show(styled(f"Tokens for {what}. Shorter is cheaper.", MUTED))
        self.table.say("Counting…" if self.models else "ctrl+o adds a model.")
        if self.models:
            source = ListRows(partial(self._rows, self.db, [*self.models], self._sources, self._text), None)
            source.columns = _columns(self.models, self.app.size.width - _BESIDE_NAMES_AND_BARS)
            self.table.show(source)

    def _rows(self, db: Database, models: Sequence[str], sources: Sequence[str], text: str | None) -> list[Row]:
        targets = []
        for target in (stored_target(db, model) for model in models):
            try:
                db.encode(target, "")
                targets.append(target)
            except CannotEncodeError as error:
                self.workspace.tell(str(error), "warning")
        costs = db.cost(*sources, models=targets, text=text) if targets else []
        most = max((cost.tokens for cost in costs), default=0) or 1
        firsts = {c.text: c for c in reversed(costs)}
        return [vars(cost) | {"share": cost.tokens / most, "is_best": cost is firsts[cost.text]} for cost in costs]

    def _toggle(self, model: str) -> None:
        self.models = [own for own in self.models if own != model] + ([model] if model not in self.models else [])
        self._count()

    def _take_files(self, answers: Mapping[str, str]) -> None:
        path = answers["path"].strip()
        self._sources = [os.path.expanduser(path)] if path else []
        self._text = None
        self._count()

    def _take_text(self, answers: Mapping[str, str]) -> None:
        self._sources = []
        self._text = answers["text"] or None
        self._count()

    def on_table_selected(self, event: Table.Selected) -> None:
        self.workspace.open(OpenModel(event.row["model"]))

    def step_back(self) -> bool:
        return self.search.step_back()

    def action_search(self) -> None:
        self.search.begin()

    def action_pick(self) -> None:
        self.app.push_screen(ModelPicker(self.models.__contains__, self._toggle))

    def action_type(self) -> None:
        question = Question("text", "A text; leave it empty for the built-in passage", value=self._text or "")
        self.app.push_screen(FormDialog("Count a text", [question], self._take_text))

    def action_files(self) -> None:
        question = Question("path", "A text file or a folder; leave it empty for the built-in passage", "notes.txt")
        self.app.push_screen(FormDialog("Count a file", [question], self._take_files))

    def action_cost(self) -> None:
        self.set_focus(self.table)


def _columns(models: Sequence[str], width: int) -> list[Column]:
    names = min(max(map(len, models)), width // 2)
    room = max(8, width - names)
    return [
        Column("text", width=10, tone=lambda row: "strong" if row["is_best"] else "muted"),
        Column("model", width=names),
        Column("share", "", width=room, text=lambda row: bar(row["share"] * room) or " ", tone=_tone_of),
        count_column("tokens"),
        count_column("unknown", tone="error"),
        count_column("lost", tone="error"),
    ]


def _tone_of(row: Row) -> str:
    return "error" if row["unknown"] or row["lost"] else "success" if row["is_best"] else "note"
