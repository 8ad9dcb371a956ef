"""The runs screen: every ingest and nightly sync, with a report of what each one changed."""

from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType

from vocabdb import RunReport
from vocabdb_tui.messages import VERDICT_TONES, OpenModel
from vocabdb_tui.rows import Column, ListRows, QueryRows, count_column
from vocabdb_tui.screens.dialogs import record_dialog
from vocabdb_tui.screens.nested import NestedPage
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import TYPING_PAUSE
from vocabdb_tui.widgets.table import Table

_RUNS = "SELECT run, command, started_at, stored, skipped, failed, stopped\nFROM runs"
_RUN_COLUMNS = (
    Column("run", is_number=True),
    Column("command"),
    Column("started_at", "started (UTC)", largest_first=True, tone="muted"),
    count_column("stored"),
    count_column("skipped"),
    count_column("failed", tone="error"),
    Column("stopped", "stopped early", width=13, share=1, tone="warning"),
)
_MODEL = Column("model", width=20, share=1)
_DOWNLOADS = count_column("downloads")
# For each heading of a run's report: a short tab label, and the table's columns.
_PARTS = {
    "New models": ("New", [_MODEL, _DOWNLOADS, Column("kind"), Column("base", "base or nearest", width=16, share=1)]),
    "Changed tokenizers": (
        "Changed",
        [
            Column("model"),
            _DOWNLOADS,
            Column("verdict", tone=lambda row: VERDICT_TONES.get(row["verdict"], "warning")),
            Column("change", width=16, share=1),
        ],
    ),
    "New faults": (
        "Faults",
        [
            Column("model"),
            _DOWNLOADS,
            Column("errors", width=16, share=1, tone="error"),
            Column("warnings", width=16, share=1, tone="warning"),
        ],
    ),
    "Failures": (
        "Failures",
        [Column("source", width=16, share=1), Column("reason", tone="error"), Column("message", width=16, share=2)],
    ),
    "Still broken": ("Broken", [_MODEL, _DOWNLOADS, Column("reason", tone="error"), Column("since", tone="muted")]),
    "Backlog": (
        "Backlog",
        [Column("waits_for", "waits for"), count_column("repos"), Column("example", width=16, share=1)],
    ),
}


class RunsScreen(NestedPage):
    ABOUT = (
        "Every ingest and nightly sync, and the report of the one under the cursor: the new models, the tokenizers "
        "that changed, new faults, what could not be read, what is still broken, and what still waits."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *(quiet_key(str(number), f"part('{name}')", "A part of the report") for number, name in enumerate(_PARTS, 1)),
        key("right_square_bracket", "next_part(1)", "next part", "The next part of the report"),
        quiet_key("left_square_bracket", "next_part(-1)", "The part before"),
    ]

    def __init__(self) -> None:
        self.runs = Table(_RUN_COLUMNS, id="runs")
        self.items = Table(id="report")
        super().__init__("runs", self.runs, self.items)
        self.headline = Words(id="headline")
        labels = {name: label for name, (label, _) in _PARTS.items()}
        self.parts = Choices(labels, next(iter(_PARTS)), id="parts", keys="123456")
        self.report: RunReport | None = None

    def compose_body(self) -> ComposeResult:
        yield self.filters[self.runs]
        yield self.runs
        yield self.headline
        yield self.parts
        yield self.filters[self.items]
        yield self.items

    async def begin(self) -> None:
        self.set_focus(self.runs)
        empty = "There has been no run yet. Press a to add a model, or run `vocabdb sync`."
        self.runs.show(QueryRows(self.db, _RUNS, "run DESC"), empty)

    def reload(self) -> None:
        self.runs.reload()

    @on(Table.Loaded, "#runs")
    def _fit_runs(self) -> None:
        self.runs.styles.height = max(3, (self.runs.total or 0) + 1)

    @on(Table.Highlighted, "#runs")
    def _load_report(self) -> None:
        if (row := self.runs.current) is not None:
            work = partial(self.db.report, row["run"])
            self.workspace.jobs.start(self, "report", work, self._take, self.items.fail, TYPING_PAUSE)

    def _take(self, report: RunReport) -> None:
        self.report = report
        tables = report.tables
        self.headline.show(lines([styled(report.title, "bold"), styled(report.headline, MUTED)]))
        self.parts.relabel({name: f"{label} ({len(tables[name]):,})" for name, (label, _) in _PARTS.items()})
        chosen = self.parts.chosen or ""
        self.action_part(chosen if tables[chosen] else next((name for name in _PARTS if tables[name]), chosen))

    def action_part(self, name: str) -> None:
        self.parts.choose(name)
        if (report := self.report) is not None:
            _, columns = _PARTS[name]
            source = ListRows(lambda: report.tables[name], report.query_for(name))
            source.columns = columns
            self.items.show(source, f"{name}: none in this run.")

    def action_next_part(self, step: int) -> None:
        self.action_part(self.parts.neighbour(step))

    @on(Choices.Clicked, "#parts")
    def _part_clicked(self, event: Choices.Clicked) -> None:
        self.action_part(event.name)

    @on(Table.Selected, "#report")
    def _open_item(self, event: Table.Selected) -> None:
        row = event.row
        tabs = {"New models": "overview", "Changed tokenizers": "history", "New faults": "findings"}
        if self.parts.chosen in tabs:
            self.workspace.open(OpenModel(row["model"], tab=tabs[self.parts.chosen]))
        else:
            self.app.push_screen(record_dialog(self.parts.chosen or "", row.items()))

    def action_runs(self) -> None:
        self.set_focus(self.runs)
