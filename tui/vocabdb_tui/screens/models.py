"""The explorer's first screen, which lists every stored model."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb import Database, VocabdbError
from vocabdb.text import counted, listed
from vocabdb_tui.messages import OpenFamilies, OpenModel, Side
from vocabdb_tui.model_list import family_rows, folded_rows, model_rows
from vocabdb_tui.rows import Column, QueryRows, Row, count_column
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import HEADING, MUTED, SEVERITY_MARKS, SEVERITY_STYLES, lines, severity_label, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_SUMMARY_PAUSE = 0.1
_MEMBERS_PREVIEWED = 200
_COUNTS = """SELECT count(*) AS models, count(*) FILTER (is_broken) AS error,
    count(*) FILTER (NOT is_broken AND warnings > 0) AS warning,
    count(*) FILTER (NOT is_broken AND warnings = 0) AS neither,
    (SELECT count(DISTINCT bytes_hash) FROM vocabularies SEMI JOIN models USING (vocab_hash)) AS families
FROM (SELECT warnings, errors > 0 OR status IN ('broken', 'removed') AS is_broken FROM models)"""
_COMMONEST = """SELECT severity, rule, count(DISTINCT model) AS models FROM findings WHERE severity <> 'note'
GROUP BY ALL ORDER BY models DESC, severity, rule LIMIT 6"""
_STATES = {
    "error": ("█", "✗ {:,} with errors", "$text-error"),
    "warning": ("▓", "▲ {:,} with warnings", "$text-warning"),
    "neither": ("░", "✓ {:,} with neither", "$text-success"),
}


class ModelsScreen(Page):
    ABOUT = (
        "Every stored model, the broken ones first. harmful dups counts the byte strings with several ids, but for the "
        "twins of byte fallback, and lost chars the common characters that a model cannot keep. A search word is part "
        "of a name, or a field: errors>0, harmful>0, lost>0, dropped>0 (bytes), duplicates>0 and missing>0 (harmless "
        "ones too), size>100k, downloads>1m, author:meta, license:mit, format:gguf, status:broken, rule:missing-bytes."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Filter the list as you type"),
        key("space", "mark", "mark", "Mark the model, for a diff or the playground"),
        key("d", "diff", "diff", "Diff two marks, or one mark and the cursor"),
        key("f", "fold", "fold", "Fold the models that share a vocabulary"),
        quiet_key("u", "unmark", "Drop all marks"),
        quiet_key("q", "back", "Leave a search or a family"),
        key("q", "quit", "quit", "Quit"),
        quiet_key("ctrl+q", "app.quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__("models")
        self.table = Table(self._columns(), id="models")
        self.search = SearchBox(self.table, "a name, errors>0, harmful>0, lost>0, rule:…")
        self.status = Words(classes="status")
        self.preview = Prose(id="preview")
        self.summary = Words(id="summary")
        self.is_folded = False
        self._family: Row | None = None
        self._cursor_when_folded = 0
        self._summary_width: int | None = None

    def _columns(self) -> list[Column]:
        counts = [
            count_column("errors", tone="error"),
            count_column("warnings", tone="warning"),
            count_column("notes", needs=86),
            count_column("harmful_duplicates", "harmful dups", tone="warning"),
            count_column("lost_characters", "lost chars", tone="warning"),
            count_column("duplicate_groups", "duplicates", needs=144, tone="muted"),
            count_column("missing_bytes", "missing", needs=154, tone="muted"),
            count_column("downloads", needs=114),
        ]
        return [
            Column("model", width=20, share=1, text=self._name_of, tone=self._tone_of),
            Column("format", width=14, needs=102, tone="muted"),
            Column("algorithm", width=12, needs=132, tone="muted"),
            count_column("vocab_size", "tokens"),
            *(replace(column, hides_if_empty=True) for column in counts),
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
        """Whether the user moved the cursor or searched. Until then the cursor is merely on the most broken model."""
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

    def _source(self, search: str) -> QueryRows:
        if self._family is not None:
            return family_rows(self.db, search, self._family["bytes_hash"])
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
        count = counted(total, "vocabulary", "vocabularies") if is_grouped else counted(total, "model")
        self.status.show(styled(f"{marks} marked · " if marks else "", "$text-accent") + styled(count, MUTED))
        self.table.refresh()

    @on(Table.Highlighted, "#models")
    def _load_preview(self) -> None:
        model = self.model_in_view()
        db = self.db
        if model is None or not self.preview.display:
            self.workspace.jobs.cancel(self, "preview")
            self.preview.show(Content(""))
        else:
            work = partial(_preview_of, db, model, (self.table.current or {}).get("sharing", 1) > 1)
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

    def action_diff(self) -> None:
        model = self.model_in_view()
        self.workspace.diff_marks(Side(model) if model else None)

    def action_fold(self) -> None:
        self.is_folded = not self.is_folded
        self._family = None
        self._load()


def _preview_of(db: Database, model: str, is_group: bool) -> Content:
    parts = [styled(model, HEADING)]
    family = db.rows(
        """WITH own AS (SELECT model, bytes_hash FROM models JOIN vocabularies USING (vocab_hash))
        SELECT list(model ORDER BY model) AS models FROM own
        WHERE model <> $model AND bytes_hash = (SELECT bytes_hash FROM own WHERE model = $model)""",
        {"model": model},
    )[0]["models"]
    if family:
        parts.append(styled(f"Shares its vocabulary with {listed(family, 4)}.", MUTED))
    query = """SELECT model, severity, rule, message FROM findings
        WHERE model = $model OR severity <> 'note' AND model IN $members
        ORDER BY severity = 'note', severity LIMIT 50"""
    findings = db.rows(
        query, {"model": model, "members": family[:_MEMBERS_PREVIEWED] if is_group and family else [model]}
    )
    for row in findings:
        label = styled(f"\n{severity_label(row['severity'])} ", SEVERITY_STYLES[row["severity"]])
        parts += [
            label + styled(row["rule"], "bold") + styled(f" {row['model']}" if is_group else "", MUTED),
            styled(row["message"]),
        ]
    return lines(parts if findings else [*parts, styled("\n✓ The rules found nothing.", "$text-success")])


def summary_of(db: Database, width: int) -> Content:
    counts = db.rows(_COUNTS)[0]
    size = styled(f"{counted(counts['models'], 'model')}, {counted(counts['families'], 'family', 'families')} ", "bold")
    room = width - size.cell_length - 3
    cells = {state: max(bool(counts[state]), room * counts[state] // (counts["models"] or 1)) for state in _STATES}
    share = Content("").join(styled(block * cells[state], style) for state, (block, _, style) in _STATES.items())
    legend = Content("  ").join(
        styled(text.format(counts[state]), style) for state, (_, text, style) in _STATES.items()
    )
    for number, row in enumerate(db.rows(_COMMONEST)):
        mark = styled(f"  {SEVERITY_MARKS[row['severity']]} ", SEVERITY_STYLES[row["severity"]])
        entry = (
            styled("    commonest:" if number == 0 else "", MUTED) + mark + styled(f"{row['rule']} {row['models']:,}")
        )
        if legend.cell_length + entry.cell_length > width:
            break
        legend += entry
    return lines([size + share, legend])
