"""The screen that shows one model in tabs. A tab is built when it is first shown."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from vocabdb import Database, Finding
from vocabdb_tui.messages import OpenDiff, OpenPlayground, Side
from vocabdb_tui.rows import Column, count_column, literals
from vocabdb_tui.screens.listing import ListingScreen
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.screens.model.byte_map import BytesPane
from vocabdb_tui.screens.model.findings import FindingsPane
from vocabdb_tui.screens.model.history import HistoryPane
from vocabdb_tui.screens.model.normalizer import NormalizerPane
from vocabdb_tui.screens.model.overview import OverviewPane
from vocabdb_tui.screens.model.template import TemplatePane
from vocabdb_tui.screens.model.tokens import TokensPane
from vocabdb_tui.screens.model.weights import WeightsPane
from vocabdb_tui.screens.page import Page
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.search import SearchBox

Shown = TypeVar("Shown", bound=Pane)
_PANES: dict[str, type[Pane]] = {
    "overview": OverviewPane,
    "tokens": TokensPane,
    "bytes": BytesPane,
    "normalizer": NormalizerPane,
    "findings": FindingsPane,
    "history": HistoryPane,
    "weights": WeightsPane,
    "template": TemplatePane,
}


class ModelScreen(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Search this tab, or else the tokens"),
        *(quiet_key(str(number), f"tab('{name}')", "Go to a tab") for number, name in enumerate(_PANES, 1)),
        quiet_key("right_square_bracket", "next_tab(1)", "The next tab"),
        quiet_key("left_square_bracket", "next_tab(-1)", "The tab before"),
    ]

    def __init__(self, model: str, tab: str = "overview", token_id: int | None = None) -> None:
        super().__init__(model)
        self.model = model
        self.tabs = Choices({name: name.capitalize() for name in _PANES}, tab, id="tabs", keys="12345678")
        self._holder = Container(id="panes")
        self._panes: dict[str, Pane] = {}
        self._first_token = token_id
        self._jumped_from: str | None = None

    @property
    def pane(self) -> Pane:
        return self._panes[self.tabs.chosen or ""]

    @property
    def about(self) -> str:
        return self.pane.ABOUT

    def compose_body(self) -> ComposeResult:
        yield self.tabs
        yield self._holder

    async def begin(self) -> None:
        await self.action_tab(self.tabs.chosen or "")
        if self._first_token is not None and isinstance(self.pane, TokensPane):
            self.pane.go_to(self._first_token)

    def reload(self) -> None:
        for pane in self._panes.values():
            pane.reload()

    def model_in_view(self) -> str:
        return self.model

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Leave `d` and `t` to a tab that has a use for them, since a screen's keys come before those of its parts."""
        pane = self._panes.get(self.tabs.chosen or "")
        if action == "families":
            return not (isinstance(pane, TemplatePane) and pane.check_action("next_template", ()))
        return not (action == "diff" and isinstance(pane, HistoryPane))

    async def action_tab(self, name: str) -> None:
        self._jumped_from = None
        if name not in self._panes:
            self._panes[name] = _PANES[name](self.model)
            await self._holder.mount(self._panes[name])
            self._panes[name].reload()
        self.tabs.choose(name)
        for pane in self._panes.values():
            pane.display = pane is self.pane
        self.pane.take_focus()

    async def action_next_tab(self, step: int) -> None:
        await self.action_tab(self.tabs.neighbour(step))

    async def action_search(self) -> None:
        if self.pane.search is None:
            await self.action_tab("tokens")
        if self.pane.search is not None:
            self.pane.search.begin()

    async def action_back(self) -> None:
        """Handle Esc. After a jump between tabs, as from a finding to its evidence, return to where it began."""
        if self._jumped_from is None or isinstance(self.focused, SearchBox):
            await super().action_back()
        else:
            self.pane.step_back()
            await self.action_tab(self._jumped_from)

    def step_back(self) -> bool:
        return self.pane.step_back()

    @on(Choices.Clicked, "#tabs")
    async def _tab_clicked(self, event: Choices.Clicked) -> None:
        await self.action_tab(event.name)

    async def _jump(self, kind: type[Shown]) -> Shown:
        origin = self.tabs.chosen
        await self.action_tab(next(name for name, own in _PANES.items() if own is kind))
        self._jumped_from = origin
        return self.query_one(kind)

    async def on_overview_pane_findings_wanted(self) -> None:
        await self._jump(FindingsPane)

    async def on_bytes_pane_tokens_wanted(self, event: BytesPane.TokensWanted) -> None:
        (await self._jump(TokensPane)).show_only(f"byte {event.byte:02X}", event.ids)

    async def on_weights_pane_token_wanted(self, event: WeightsPane.TokenWanted) -> None:
        (await self._jump(TokensPane)).go_to(event.token_id)

    async def on_findings_pane_evidence_wanted(self, event: FindingsPane.EvidenceWanted) -> None:
        finding = event.finding
        if finding.rule == "files-disagree":
            work = partial(_files_to_compare, self.db, self.model, finding)
            self.workspace.jobs.start(self, "evidence", work, partial(self.call_later, self._show, finding))
        else:
            await self._show(finding, [])

    async def _show(self, finding: Finding, files: list[Side]) -> None:
        if len(files) == 2:
            self.workspace.open(OpenDiff(*files))
        elif finding.missing_bytes:
            (await self._jump(BytesPane)).go_to(_most_telling(finding.missing_bytes))
        elif finding.rule == "duplicate-bytes":
            (await self._jump(TokensPane)).show_duplicates()
        elif finding.rule == "id-gap" and finding.ids:  # those ids have no row to show
            (await self._jump(TokensPane)).go_to(finding.ids[0])
        elif finding.ids and not finding.claims:
            (await self._jump(TokensPane)).show_only(finding.rule, finding.ids)
        elif finding.text:
            self.workspace.open(OpenPlayground([self.model], finding.text))
        elif finding.fitting:
            self.app.push_screen(_models_that_fit(finding))
        else:
            (await self._jump(OverviewPane)).point_at(finding)


def _files_to_compare(db: Database, model: str, finding: Finding) -> list[Side]:
    """Return the files of a `files-disagree` finding that can be diffed: those with a vocabulary, unlike a config."""
    query = """SELECT file FROM files SEMI JOIN models USING (model, revision)
        WHERE model = ? AND format NOT IN ('config', 'merges')"""
    vocabularies = {row["file"] for row in db.rows(query, [model])}
    return [Side(model, file=file) for file in finding.files if file in vocabularies]


def _most_telling(missing: Sequence[int]) -> int:
    """Pick which of the `missing` bytes to show: the first that can occur in UTF-8 text, or else the first of all."""
    return next((byte for byte in missing if byte not in (0xC0, 0xC1) and byte < 0xF5), missing[0])


def _models_that_fit(finding: Finding) -> ListingScreen:
    fits = finding.fitting
    return ListingScreen(
        f"what fits {finding.rows:,} rows",
        [Column("model", width=20, share=1), Column("format"), count_column("vocab_size", "tokens")],
        "SELECT model, format, vocab_size\nFROM models",
        [f"model IN ({literals(fits)})"],
        empty=f"{', '.join(fits)} would fit, but is not stored. Press a to add it.",
    )
