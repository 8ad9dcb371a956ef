"""Two models, revisions or files compared."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content

from vocabdb import Database, Diff, TokenChange
from vocabdb.compare.wording import Section, sections_of
from vocabdb_tui.keys import key
from vocabdb_tui.messages import OpenModel, OpenPlayground
from vocabdb_tui.rows import Column, ListRows, Row
from vocabdb_tui.screens.dialogs import TextDialog
from vocabdb_tui.screens.diff_queries import section_query
from vocabdb_tui.screens.page import Page
from vocabdb_tui.side import VERDICT_TONES, Side
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_SIGN_TONES = {"+": "success", "-": "error"}
_KIND = Column("title", "what changed", width=20, share=1)
_CHANGE = Column("line", width=20, share=1, tone=lambda row: _SIGN_TONES.get(row["line"][:1]))


class DiffScreen(Page):
    ABOUT = (
        "The verdict speaks of ids. Same: every id has the same bytes. Extended or reduced: one side only "
        "has more. Relabelled: only special or added ids differ. Incompatible: ordinary ids differ. "
        "Enter drills into a kind of change, and from a token on to its model."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Search the changes of this kind"),
        key("x", "swap", "swap", "Swap the two sides"),
    ]

    def __init__(self, a: Side, b: Side) -> None:
        super().__init__("diff")
        self.a, self.b = a, b
        self.diff: Diff | None = None
        self.verdict = Words(id="verdict")
        self.kinds = Table([_KIND], id="kinds")
        self.changes = Table([_CHANGE], id="changes", has_header=False)
        self.search = SearchBox(self.changes, "search these changes")
        self.detail = Prose(id="change-detail")

    def compose_body(self) -> ComposeResult:
        yield self.verdict
        with Horizontal():
            yield self.kinds
            with Vertical(id="diff-changes"):
                yield self.search.in_bar()
                yield self.changes
                yield self.detail

    async def begin(self) -> None:
        self.set_focus(self.kinds)
        self._compare()

    def _compare(self) -> None:
        self.diff = None
        self.verdict.show(lines([self._sides(), styled("Comparing…", MUTED)]))
        self.kinds.say("")
        self.workspace.jobs.start(self, "diff", partial(_compared, self.db, self.a, self.b), self._take, self._fail)

    def _sides(self) -> Content:
        return styled(str(self.a), "bold") + styled(" → ", MUTED) + styled(str(self.b), "bold")

    def _fail(self, message: str) -> None:
        self.verdict.show(lines([self._sides(), styled(message, "$text-error")]))

    def _take(self, compared: tuple[Diff, list[Section]]) -> None:
        diff, sections = compared
        self.diff = diff
        badge = styled(f" {diff.verdict} ", f"bold reverse $text-{VERDICT_TONES[diff.verdict]}")
        counts = (f"{getattr(diff, name):,} {name}" for name in ("shared", "moved", "added", "removed"))
        summary = styled(diff.summary)
        behaviour = f"behaviour {diff.behaviour_verdict}"
        self.verdict.show(
            lines([badge + " " + self._sides(), summary, styled(" · ".join([*counts, behaviour]), MUTED)])
        )
        source = ListRows(lambda: sections, section_query("tokens", self.a, self.b), vars)
        self.kinds.show(source, "Nothing differs.")

    @on(Table.Highlighted, "#kinds")
    @on(SearchBox.Changed)
    def _load_changes(self) -> None:
        if self.kinds.current is None:
            self.changes.say("")
            return
        section = Section(**self.kinds.current)
        query = section_query(section.name, self.a, self.b)
        source = ListRows(partial(_matching, section, self.search.value), query, partial(_row_of, section))
        self.changes.show(source, "No change matches.", delay=TYPING_PAUSE if self.search.value else 0)

    @on(Table.Highlighted, "#changes")
    def _show_detail(self) -> None:
        row = self.changes.current
        self.detail.show(Content("") if row is None else _coloured(row["text"]))

    @on(Table.Selected, "#kinds")
    def _enter_kind(self) -> None:
        self.set_focus(self.changes)

    @on(Table.Selected, "#changes")
    def _open_change(self, event: Table.Selected) -> None:
        change = event.row["item"]
        if isinstance(change, TokenChange):
            for side, token_id in ((self.b, change.id_b), (self.a, change.id_a)):
                if token_id is not None and side == Side(side.model):  # the tabs show nothing else
                    self.workspace.open(OpenModel(side.model, token_id))
                    return
        self.app.push_screen(TextDialog("The change in full", _coloured(event.row["text"])))

    def step_back(self) -> bool:
        if self.search.step_back():
            return True
        was_inside = self.focused is not self.kinds
        self.set_focus(self.kinds)
        return was_inside

    def action_search(self) -> None:
        self.search.begin()

    def action_swap(self) -> None:
        self.a, self.b = self.b, self.a
        self._compare()

    def action_playground(self) -> None:
        self.workspace.open(
            OpenPlayground([side.name_in_sql + f":{side.file}" * bool(side.file) for side in (self.a, self.b)])
        )


def _compared(db: Database, a: Side, b: Side) -> tuple[Diff, list[Section]]:
    diff = db.diff(a.target(db), b.target(db))
    return diff, sections_of(diff)


def _matching(section: Section, search: str) -> Sequence[Any]:
    return [item for item in section.items if search in section.describe(item)] if search else section.items


def _row_of(section: Section, item: Any) -> Row:
    text = section.describe(item)
    return {"item": item, "text": text, "line": text.replace("\n", "  ")}


def _coloured(text: str) -> Content:
    tones = ((line, _SIGN_TONES.get(line[:1])) for line in text.split("\n"))
    return lines(styled(line, f"$text-{tone}" if tone else "") for line, tone in tones)
