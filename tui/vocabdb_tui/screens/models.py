"""The explorer's first screen, which lists every stored model."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb import VocabdbError
from vocabdb.text import counted
from vocabdb_tui.messages import OpenFamilies, OpenModel, OpenReleases, Side
from vocabdb_tui.model_list import folded_rows, model_rows, short_name
from vocabdb_tui.model_summaries import preview_of, summary_of
from vocabdb_tui.rows import Column, QueryRows, Row, count_column
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_SUMMARY_PAUSE = 0.1


class ModelsScreen(Page):
    ABOUT = (
        "Every stored model, by family: the models that share their ordinary tokens. harmful dups (dups) counts the "
        "byte strings with several ids, but for the twins of byte fallback. lost chars (lost) counts the common "
        "characters that a model cannot keep, and dropped (drop) the bytes that vanish from text. ✗ are errors "
        "and ▲ warnings. A search word is part of a name, or a field: harmful>0, lost>0, dropped>0, errors>0, "
        "duplicates>0 and missing>0 (harmless ones too), size>100k, family:llama, downloads>1m, author:meta, "
        "license:mit, format:gguf, status:broken, rule:missing-bytes."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Filter the list as you type"),
        key("space", "mark", "mark", "Mark the model, for a diff or the playground"),
        key("d", "diff", "diff", "Diff two marks, one mark and the cursor, or the cursor and a model that you pick"),
        key("f", "fold", "fold", "Fold the models that share a vocabulary"),
        quiet_key("u", "unmark", "Drop all marks"),
        quiet_key("q", "back", "Leave a search or a family"),
        key("q", "quit", "quit", "Quit"),
        quiet_key("ctrl+q", "app.quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__("models")
        self.table = Table(self._columns(), id="models")
        self.search = SearchBox(self.table, "a name, harmful>0, lost>0, errors>0, family:…")
        self.status = Words(classes="status")
        self.preview = Prose(id="preview")
        self.summary = Words(id="summary")
        self.is_folded = False
        self._family: Row | None = None
        self._cursor_when_folded = 0
        self._summary_width: int | None = None

    def _columns(self) -> list[Column]:
        counts = [
            replace(count_column("harmful_duplicates", "harmful dups", tone="warning"), short="dups"),
            replace(count_column("lost_characters", "lost chars", tone="warning"), short="lost"),
            replace(count_column("dropped_bytes", "dropped", tone="warning"), short="drop"),
            count_column("duplicate_groups", "duplicates", needs=174, tone="muted"),
            count_column("missing_bytes", "missing", needs=184, tone="muted"),
            replace(count_column("errors", tone="error"), short="✗"),
            replace(count_column("warnings", tone="warning"), short="▲"),
            count_column("notes", needs=132),
            count_column("downloads", needs=124),
        ]
        return [
            Column("model", width=20, share=2, text=self._name_of, tone=self._tone_of),
            Column("family", width=12, share=1, text=lambda row: short_name(row["family"] or ""), tone="muted"),
            count_column("vocab_size", "tokens"),
            *(replace(column, hides_if_empty=True) for column in counts),
            Column("format", width=14, needs=148, tone="muted"),
            Column("algorithm", width=12, needs=162, tone="muted"),
        ]

    def _name_of(self, row: Row) -> str:
        mark = "● " if Side(row["model"]) in self.workspace.marks else ""
        others = row.get("sharing", 1) - 1
        status = f" (repo {row['status']})" if row.get("status") in ("broken", "removed") else ""
        return mark + (f"▸ {row['model']} +{others:,}" if others else str(row["model"])) + status

    def _tone_of(self, row: Row) -> str | None:
        return "strong" if Side(row["model"]) in self.workspace.marks else None

    def compose_body(self) -> ComposeResult:
        yield self.summary
        yield self.search.in_bar(self.status)
        with Horizontal(id="models-body"):
            yield self.table
            yield self.preview

    async def begin(self) -> None:
        self.set_focus(self.table)
        self._load()

    def reload(self) -> None:
        self._summary_width = None
        self.table.reload()

    def on_screen_resume(self) -> None:
        self._show_status()

    def on_resize(self) -> None:
        self.call_after_refresh(self._load_preview)
        self._load_summary()

    def _load_summary(self) -> None:
        """Load the database summary above the list, but only after the list has loaded, so as not to delay it."""
        if self.table.total is not None and self._summary_width != self.size.width:
            self._summary_width = self.size.width
            work = partial(summary_of, self.db, self.size.width - 2)
            show = partial(self.summary.show, layout=False)
            self.workspace.jobs.start(self, "summary", work, show, lambda _: None, _SUMMARY_PAUSE)

    def model_in_view(self) -> str | None:
        return self.table.current["model"] if self.table.current else None

    @property
    def _has_gone_to_model(self) -> bool:
        """Whether the user moved the cursor or searched. Until then the cursor is merely on the first model."""
        return bool(self.table.cursor or self.search.value)

    def chosen_models(self) -> list[str]:
        """Return the models to compare on the screen that is opened next: those marked with the space bar.

        If fewer than two are marked, the model under the cursor is added, unless the user has not yet marked, moved or
        searched.
        """
        marked = [mark.name_in_sql for mark in self.workspace.marks]
        return marked if len(marked) > 1 or not (marked or self._has_gone_to_model) else super().chosen_models()

    def action_families(self) -> None:
        """Open the families screen at the cursor's model, or at the largest family if the user has not picked one."""
        self.workspace.open(OpenFamilies(self.model_in_view() if self._has_gone_to_model else None))

    def action_releases(self) -> None:
        self.workspace.open(OpenReleases(self.model_in_view() if self._has_gone_to_model else None))

    def _source(self, search: str) -> QueryRows:
        if self._family is not None:
            return model_rows(self.db, search, self._family["bytes_hash"])
        return (folded_rows if self.is_folded else model_rows)(self.db, search)

    def _load(self, cursor: int = 0, delay: float = 0) -> None:
        try:
            source = self._source(self.search.value)
        except VocabdbError as error:
            self.table.fail(str(error))
            return
        self.set_heading(f"models › like {self._family['model']}" if self._family else "models")
        self.table.show(source, "No model matches. Esc clears the search.", cursor, delay)
        self.refresh_bindings()

    def on_input_changed(self) -> None:
        self._load(delay=TYPING_PAUSE)

    @on(Table.Loaded, "#models")
    async def _loaded(self) -> None:
        self._show_status()
        self._load_summary()
        is_empty = self.table.total == 0 and not self.search.value.strip() and self._family is None
        if is_empty == self.has_class("-empty"):
            return
        from vocabdb_tui.widgets.welcome import Welcome

        self.set_class(is_empty, "-empty")
        if is_empty:
            await self.mount(Welcome())
        else:
            await self.remove_children(Welcome)
            self.set_focus(self.table)

    def _show_status(self) -> None:
        total = self.table.total or 0
        marks = len(self.workspace.marks)
        is_grouped = self.is_folded and self._family is None
        count = counted(total, "family", "families") if is_grouped else counted(total, "model")
        self.status.show(styled(f"{marks} marked · " if marks else "", "$text-accent") + styled(count, MUTED))
        self.table.refresh()

    @on(Table.Highlighted, "#models")
    def _load_preview(self) -> None:
        row = self.table.current
        if row is None or not self.preview.display:
            self.workspace.jobs.cancel(self, "preview")
            self.preview.show(Content(""))
        else:
            work = partial(preview_of, self.db, row)
            self.workspace.jobs.start(self, "preview", work, self.preview.show, delay=TYPING_PAUSE)

    @on(Table.Selected, "#models")
    def _open(self, event: Table.Selected) -> None:
        if event.row.get("sharing", 1) > 1:
            self._family, self._cursor_when_folded = event.row, self.table.cursor
            self._load()
        else:
            self.workspace.open(OpenModel(event.row["model"]))

    def step_back(self) -> bool:
        if self._family is not None and not self.search.has_focus:
            self._family = None
            self._load(self._cursor_when_folded)
            return True
        return self.search.step_back()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("back", "quit"):
            can_go_back = self.focused is self.search or bool(self.search.value) or self._family is not None
            return can_go_back == (action == "back")
        return not (self.has_class("-empty") and action in ("search", "mark", "diff", "fold", "unmark"))

    def action_quit(self) -> None:
        self.app.exit()

    def action_search(self) -> None:
        self.search.begin()

    def action_mark(self) -> None:
        if model := self.model_in_view():
            self.workspace.toggle_mark(Side(model))
            self._show_status()

    def action_unmark(self) -> None:
        self.workspace.marks.clear()
        self._show_status()

    def action_fold(self) -> None:
        self.is_folded = not self.is_folded
        self._family = None
        self._load()
