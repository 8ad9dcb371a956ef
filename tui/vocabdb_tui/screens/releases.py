"""The releases screen: each well-known family's stored releases in order, with what each step changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from vocabdb.store.search import STORED_RELEASES
from vocabdb_tui.messages import OpenDiff, OpenModel, Side
from vocabdb_tui.rows import Column, ListRows, Row, count_column
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table

_COUNTS = ("added", "removed", "moved", "relabelled")
_MOST_TELLING = (
    "normalizer",
    "pre_tokenizer",
    "template",
    "bos",
    "eos",
    "merges",
    "model",
    "post_processor",
    "decoder",
)
_STEP = f"SELECT model, {', '.join(_COUNTS)}, changed FROM releases WHERE family = ?"
_SHOWN = (
    f"SELECT family, release, month, vocab_size, {', '.join(_COUNTS)}, changed,\n  previous_model, model\nFROM releases"
)
_NONE_STORED = "No well-known release is stored. Press a, and choose the demo or the landmarks."


class ReleaseTable(Table):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "select", "diff", "The diff from the release before")]


class ReleasesScreen(Page):
    ABOUT = (
        "The stored releases of each well-known family, oldest first. Each row counts the tokens that were added, "
        "removed, moved to another id or relabelled since the row above, and names the settings that changed. "
        "Enter opens that diff. The releases from the Hub and those from a maker's wheel are two lines."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Keep the rows that hold a text"),
        key("o", "open", "model", "Open the release's model"),
        key("space", "mark", "mark", "Mark the release, to diff it with any other"),
    ]

    def __init__(self, model: str | None) -> None:
        super().__init__("releases")
        self.table = ReleaseTable(self._columns(), id="releases")
        self.search = RowFilter(self.table)
        self.detail = Words(id="release-detail")
        self._first_model = model
        self._releases: list[Row] = []
        self._steps: dict[str, dict[str, Row]] = {}  # by family and model
        self._counting: str | None = None

    def _columns(self) -> list[Column]:
        return [
            Column("family", needs=100, tone=lambda row: "muted" if row["previous"] else "strong"),
            Column("release", text=self._label_of, tone=lambda row: None if row["previous"] else "strong"),
            Column("month", needs=100, tone="muted"),
            count_column("vocab_size", "tokens"),
            replace(count_column("added", tone="success"), width=7),
            count_column("removed", tone="error"),
            replace(count_column("moved", tone="warning"), width=7),
            replace(count_column("relabelled", tone="note"), short="relab."),
            Column("changed", "also changed", width=12, share=1, text=_changed_in, tone="muted"),
        ]

    def _label_of(self, row: Row) -> str:
        mark = "● " if Side(row["model"]) in self.workspace.marks else ""
        return ("  " if row["previous"] else "") + mark + str(row["release"])

    def compose_body(self) -> ComposeResult:
        yield self.search
        yield self.table
        yield self.detail

    async def begin(self) -> None:
        self.set_focus(self.table)
        self.reload()

    def reload(self) -> None:
        self.workspace.jobs.start(self, "list", partial(self.db.rows, STORED_RELEASES), self._take, self.table.fail)

    def _take(self, releases: Sequence[Row]) -> None:
        self.workspace.jobs.cancel(self, "steps")
        self._releases = list(releases)
        self._steps = {}
        self._counting = None
        places = {row["model"]: place for place, row in enumerate(releases)}
        self._show(places.get(self._first_model, self.table.place))
        self._first_model = None

    def _show(self, cursor: int) -> None:
        pending = dict.fromkeys([*_COUNTS, "changed"])
        rows = [{**row, **self._steps.get(row["family"], {}).get(row["model"], pending)} for row in self._releases]
        self.table.show(ListRows(lambda: rows, _SHOWN), _NONE_STORED, cursor)

    def _count_next(self) -> None:
        """Count the changes of one more family, the cursor's first. All families at once could take half a minute."""
        in_view = [self.table.current] if self.table.current else []
        waiting = [row["family"] for row in (*in_view, *self._releases) if row["family"] not in self._steps]
        if waiting and self._counting is None:
            self._counting = waiting[0]
            work = partial(self.db.rows, _STEP, [waiting[0]])
            self.workspace.jobs.start(self, "steps", work, partial(self._take_steps, waiting[0]), self.table.fail)

    def _take_steps(self, family: str, steps: Sequence[Row]) -> None:
        self._steps[family] = {row["model"]: row for row in steps}
        self._counting = None
        self._show(self.table.place)

    def on_table_highlighted(self) -> None:
        self.detail.show(_described(self.table.current) if self.table.current else Content(""))
        if self.table.problem is None:
            self._count_next()

    def model_in_view(self) -> str | None:
        return self.table.current["model"] if self.table.current else None

    def step_back(self) -> bool:
        return self.search.step_back()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "releases"

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.row["previous_model"] is None:
            self.action_open()
        else:
            self.workspace.open(OpenDiff(Side(event.row["previous_model"]), Side(event.row["model"])))

    def action_open(self) -> None:
        if model := self.model_in_view():
            self.workspace.open(OpenModel(model))

    def action_mark(self) -> None:
        if model := self.model_in_view():
            self.workspace.toggle_mark(Side(model))
            self.table.reload()

    def action_search(self) -> None:
        self.search.begin()


def _changed_in(row: Row) -> str:
    if row["previous"] is None:
        return ""
    if row["changed"] is None:
        return "counting…"
    leading = [name for name in _MOST_TELLING if name in row["changed"]]
    return ", ".join(dict.fromkeys([*leading, *row["changed"]]))


def _described(row: Row) -> Content:
    facts = f"  {row['model']}, {row['algorithm']}, {row['month']}"
    title = styled(row["release"], "bold") + styled(facts, MUTED)
    if row["previous"] is None:
        return lines([title, styled("It starts a line of releases, so it is compared with none. Enter opens it.")])
    if row["changed"] is None:
        return lines([title, styled(f"Comparing it with {row['previous']}…", MUTED)])
    tokens = ", ".join(f"{row[name]:,} {name}" for name in _COUNTS if row[name]) or "none added, removed or moved"
    settings = f" Also changed: {_changed_in(row)}." if row["changed"] else ""
    return lines([title, styled(f"Tokens since {row['previous']}: {tokens}.{settings}")])
