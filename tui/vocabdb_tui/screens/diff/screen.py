"""The diff screen, which compares the tokenizers of two models, revisions or files."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content

from vocabdb import Diff
from vocabdb.compare.wording import Section
from vocabdb_tui.messages import VERDICT_TONES, Side
from vocabdb_tui.model_list import short_names
from vocabdb_tui.rows import Column, ListRows, Row
from vocabdb_tui.screens.diff.details import Comparison, section_query
from vocabdb_tui.screens.diff.id_bars import LOOKS, id_bars
from vocabdb_tui.screens.diff.summary import summary_of
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_ROOMY_HEIGHT = 36
_BESIDE_THE_NAMES = 48  # the width of the verdict and the tabs
_SIGN_TONES = {"+": "success", "-": "error"}
_KIND = Column("title", "what changed", width=20, share=1)
_CHANGE = Column("line", width=20, share=1, holds_tokens=True, tone=lambda row: _SIGN_TONES.get(row["line"][:1]))


class DiffScreen(Page):
    ABOUT = (
        "The summary has the tokens of each script, and what else differs; Enter or 2 goes on to every change. "
        "The verdict speaks of ids. Same: every id has the same bytes. Extended or reduced: one side only "
        "has more. Relabelled: only special or added ids differ. Incompatible: ordinary ids differ. "
        "The bars are the ids of a and b: █ the same, » moved, + added, - removed, ~ relabelled, = merged. "
        "Enter goes into a kind of change, and from there to the token, or to the playground with the text or a chat."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Search the changes of this kind"),
        key("x", "swap", "swap", "Swap the two sides"),
        key("enter", "changes", "changes", "List every change"),
        key("v", "sql", "as SQL", "View the changed tokens as SQL"),
        quiet_key("1", "tab('summary')", "The summary"),
        quiet_key("2", "tab('changes')", "Every change, by kind"),
    ]

    def __init__(self, a: Side, b: Side) -> None:
        super().__init__("diff")
        self.a, self.b = a, b
        self._comparison: Comparison | None = None
        self._section = ""
        self._first_row = 0
        self.tabs = Choices({"summary": "Summary", "changes": "Changes"}, "summary", id="diff-tabs", keys="12")
        self.verdict = Words(id="verdict")
        self.bars = Words(id="id-bars")
        self.summary = Prose(id="diff-summary")
        self.kinds = Table([_KIND], id="kinds")
        self.changes = Table([_CHANGE], id="changes", has_header=False)
        self.search = SearchBox(self.changes, "search these changes")
        self.detail = Prose(id="change-detail")

    @property
    def diff(self) -> Diff | None:
        return self._comparison.diff if self._comparison else None

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self.verdict, self.tabs, id="diff-top")
        yield self.summary
        yield self.bars
        with Horizontal(id="diff-lists"):
            yield self.kinds
            with Vertical(id="diff-changes"):
                yield self.search.in_bar()
                yield self.changes
        yield self.detail

    async def begin(self) -> None:
        self.action_tab("summary")
        self._compare()

    def _compare(self) -> None:
        self._comparison = None
        self._say(styled("Comparing…", MUTED))
        self.kinds.say("")
        self.workspace.jobs.start(self, "diff", partial(Comparison.of, self.db, self.a, self.b), self._take, self._fail)

    def _sides(self) -> Content:
        """Name the two sides, without their owners if the line has no room for those."""
        names = [str(self.a), str(self.b)]
        if len("".join(names)) > self.app.size.width - _BESIDE_THE_NAMES:
            names = [*map(short_names(names).__getitem__, names)]
        a, b = (styled(f"{side} ", MUTED) + styled(name, "bold") for side, name in zip("ab", names, strict=True))
        return a + styled(" → ", MUTED) + b

    def _say(self, message: Content) -> None:
        self.verdict.show(self._sides())
        self.summary.show(message)
        self.bars.show(message)

    def _fail(self, message: str) -> None:
        self._say(styled(message, "$text-error"))

    def _take(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self.on_resize()
        source = ListRows(lambda: comparison.sections, section_query("tokens", self.a, self.b), _kind_of)
        self.kinds.show(source, "Nothing differs.")

    def on_resize(self) -> None:
        if self._comparison is None:
            return
        diff = self._comparison.diff
        width = self.size.width - 3
        badge = styled(f" {diff.verdict} ", f"bold reverse $text-{VERDICT_TONES[diff.verdict]}")
        self.verdict.show(badge + " " + self._sides())
        bars = lines([id_bars(self._comparison.runs, width), _counts_of(diff)])
        self.bars.show(bars)
        is_roomy = self.size.height >= _ROOMY_HEIGHT
        middle = [Content(""), bars, Content("")] if is_roomy else []
        rest = summary_of(diff, self._comparison.sections, width, is_roomy)
        self.summary.show(lines([styled(diff.summary), *middle, rest]))

    @on(Choices.Clicked, "#diff-tabs")
    def _tab_clicked(self, event: Choices.Clicked) -> None:
        self.action_tab(event.name)

    def action_tab(self, name: str) -> None:
        self.tabs.choose(name)
        self.set_class(name == "summary", "-summary")
        self.set_focus(self.summary if name == "summary" else self.kinds)

    def action_changes(self) -> None:
        self.action_tab("changes")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("changes", "sql"):
            return self.tabs.chosen == "summary" and (action == "changes" or self.kinds.sql is not None)
        return action != "diff"

    def action_sql(self) -> None:
        self.kinds.action_sql()

    @on(Table.Highlighted, "#kinds")
    @on(SearchBox.Changed)
    def _load_changes(self) -> None:
        if self.kinds.current is None:
            self.changes.say("")
            return
        section = self.kinds.current["section"]
        query = section_query(section.name, self.a, self.b)
        source = ListRows(partial(_matching, section, self.search.value), query, partial(_row_of, section))
        self.changes.show(source, "No change matches.", self._first_row, TYPING_PAUSE if self.search.value else 0)
        self._section = section.name
        self._first_row = 0

    @on(Table.Highlighted, "#changes")
    def _show_detail(self) -> None:
        row = self.changes.current
        if row is None or self._comparison is None or self.changes.is_loading:
            self.workspace.jobs.cancel(self, "detail")
            self.detail.show(Content(""))
        else:
            work = partial(self._comparison.detail, self._section, row, self.size.width - 3)
            self.workspace.jobs.start(self, "detail", work, self.detail.show, delay=TYPING_PAUSE)

    @on(Table.Selected, "#kinds")
    def _enter_kind(self) -> None:
        self.set_focus(self.changes)

    @on(Table.Selected, "#changes")
    def _open_change(self, event: Table.Selected) -> None:
        if self._section == "shifts":
            self._go_to_moved(event.row["item"].first_id)
        elif self._comparison is not None:
            self.workspace.open(self._comparison.next_step(self._section, event.row["item"]))

    def _go_to_moved(self, token_id: int) -> None:
        rows = (self.kinds.row_at(index) for index in range(self.kinds.total or 0))
        for index, row in enumerate(rows):
            if row is not None and row["name"] == "moved":
                self._first_row = next(n for n, change in enumerate(row["section"].items) if change.id_a == token_id)
                self.kinds.move_to(index)

    def step_back(self) -> bool:
        if self.tabs.chosen == "summary":
            return False
        if not self.search.step_back():
            self.action_tab("summary" if self.focused is self.kinds else "changes")
        return True

    def action_search(self) -> None:
        self.action_changes()
        self.search.begin()

    def action_swap(self) -> None:
        self.a, self.b = self.b, self.a
        self._compare()

    def action_playground(self) -> None:
        if self._comparison is not None:
            self.workspace.open(self._comparison.playground())


def _counts_of(diff: Diff) -> Content:
    counts = styled(f"{diff.shared:,} shared  ")
    for name, count in diff.counts.items():
        counts += styled(*LOOKS[name]) + styled(f" {count:,} {name}  ")
    return counts + styled(f"behaviour {diff.behaviour_verdict}", MUTED)


def _kind_of(section: Section) -> Row:
    return {"name": section.name, "title": section.title, "section": section}


def _matching(section: Section, search: str) -> Sequence[Any]:
    return [item for item in section.items if search in section.describe(item)] if search else section.items


def _row_of(section: Section, item: Any) -> Row:
    text = section.describe(item)
    return {"item": item, "text": text, "line": text.replace("\n", "  ")}
