"""The base class of the explorer's full screens, with the title bar, the footer and the keys that work everywhere."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import Screen

from vocabdb_tui.adding import Addition
from vocabdb_tui.messages import (
    OpenAdd,
    OpenAudit,
    OpenCost,
    OpenDiff,
    OpenFamilies,
    OpenPlayground,
    OpenReleases,
    OpenRuns,
    OpenSql,
    Side,
)
from vocabdb_tui.opening import TEMPORARY
from vocabdb_tui.screens.dialogs import TextDialog
from vocabdb_tui.text import HEADING, lines, styled
from vocabdb_tui.themes import WIDE_COLUMNS
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import KeyBar, key, quiet_key
from vocabdb_tui.widgets.title_bar import TitleBar
from vocabdb_tui.workspace import InWorkspace

FIND_KEY = quiet_key("ctrl+f", "app.find", "Find a token in every model")
_KEYS_WIDTH = 12
_BUILT_IN = {"Move between panes": ["tab"], "The palette: commands, themes, and models by name": ["^p"]}


class Page(InWorkspace, Screen[None]):
    """The base class of the explorer's full screens. `ABOUT` is the first paragraph of the screen's help."""

    ABOUT = ""
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "back", "back", "Go back"),
        quiet_key("q", "back", "Go back"),
        FIND_KEY,
        quiet_key("d", "diff", "Diff the marked models, or the one in view with another"),
        quiet_key("colon", "query", "The SQL editor"),
        quiet_key("p", "playground", "The playground, with the marked models"),
        quiet_key("R", "releases", "What each release of a family changed"),
        quiet_key("t", "families", "The family tree"),
        quiet_key("dollar_sign", "cost", "What texts cost, under the marked models"),
        quiet_key("A", "audit", "Audit a training set, under the model in view"),
        quiet_key("r", "runs", "Runs and their reports"),
        quiet_key("a", "add", "Add a model"),
        quiet_key("T", "brightness", "Light or dark"),
        quiet_key("question_mark,f1", "help", "This help"),
        key("ctrl+q", "app.quit", "quit", "Quit"),
    ]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.is_ready = asyncio.Event()
        self._title_bar = TitleBar(heading)
        self._is_stale = False

    def compose(self) -> ComposeResult:
        # Textual sets this only after the first layout, and then has to lay the screen out again.
        self.add_class("-wide" if self.app.size.width >= WIDE_COLUMNS else "-narrow", update=False)
        yield self._title_bar
        yield from self.compose_body()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    async def on_mount(self) -> None:
        try:
            await self.begin()
        finally:
            self.is_ready.set()

    async def begin(self) -> None:
        """Set the focus and start loading the screen's data. Subclasses override this, and it runs on mount."""

    def set_heading(self, heading: str) -> None:
        self._title_bar.set_heading(heading)

    def note_addition(self, addition: Addition | None) -> None:
        """Show the progress of a running ingest in the title bar, where it stays in view after its dialog is closed."""
        self._title_bar.set_progress(addition.in_brief if addition and addition.is_running else "")

    def note_commit(self) -> None:
        """Reload the screen because the database has changed: now if it is showing, or else when it is next shown."""
        self._is_stale = not self.is_current
        if not self._is_stale:
            self.reload()

    def on_screen_resume(self) -> None:
        if self._is_stale:
            self.note_commit()

    def reload(self) -> None:
        """Load the screen's content again, since the database has changed."""

    def step_back(self) -> bool:
        """Handle Esc within the screen, as by clearing a search. Return False if the screen should close instead."""
        return False

    @property
    def about(self) -> str:
        return self.ABOUT

    def model_in_view(self) -> str | None:
        return None

    @on(Choices.Clicked, "#places")
    async def _go_to_place(self, event: Choices.Clicked) -> None:
        await self.run_action(event.name)

    async def action_back(self) -> None:
        if not self.step_back() and len(self.app.screen_stack) > 1:
            self.app.pop_screen()

    def chosen_models(self) -> list[str]:
        models = [mark.name_in_sql for mark in self.workspace.marks] + [self.model_in_view()]
        return [model for model in dict.fromkeys(models) if model]

    def action_diff(self) -> None:
        model = self.model_in_view()
        self._diff(self.workspace.sides_to_diff(Side(model) if model else None))

    def _diff(self, sides: Sequence[Side]) -> None:
        """Open the diff of two `sides`, after asking for each that is missing."""
        from vocabdb_tui.screens.picker import ModelPicker

        if len(sides) == 2:
            self.workspace.open(OpenDiff(*sides))
            return
        heading = f"Diff {sides[0]} with" if sides else "Diff: the first model"
        self.app.push_screen(
            ModelPicker(lambda model: Side(model) in sides, lambda model: self._diff([*sides, Side(model)]), heading)
        )

    def action_releases(self) -> None:
        self.workspace.open(OpenReleases(self.model_in_view()))

    def action_playground(self) -> None:
        self.workspace.open(OpenPlayground(self.chosen_models()))

    def action_families(self) -> None:
        self.workspace.open(OpenFamilies(self.model_in_view()))

    def action_cost(self) -> None:
        self.workspace.open(OpenCost(self.chosen_models()))

    def action_audit(self) -> None:
        self.workspace.open(OpenAudit(self.model_in_view()))

    def action_query(self) -> None:
        self.workspace.open(OpenSql())

    def action_runs(self) -> None:
        self.workspace.open(OpenRuns())

    def action_add(self) -> None:
        if self.workspace.is_temporary:
            self.workspace.tell(TEMPORARY, "warning")
        else:
            self.workspace.open(OpenAdd())

    def action_brightness(self) -> None:
        self.workspace.switch_brightness()

    def action_help(self) -> None:
        self.app.push_screen(help_for(self, self.about, Page.BINDINGS))


def help_for(page: Screen[None], about: str, common_bindings: Sequence[BindingType]) -> TextDialog:
    everywhere = {binding.action for binding in common_bindings if not isinstance(binding, tuple)}
    own: dict[str, list[str]] = defaultdict(list)
    common: dict[str, list[str]] = defaultdict(list)
    # The screen's own keys say more than those of the list inside it, so they come first.
    active = sorted(page.active_bindings.values(), key=lambda found: len(found.node.ancestors))
    for _, binding, _, meaning in active:
        if meaning and binding.priority and binding.action != "command_palette":
            group = common if binding.action in everywhere else own
            group[meaning].append(page.app.get_key_display(binding))
    parts = [styled(about), *_section("Here", own), *_section("Everywhere", common | _BUILT_IN)]
    return TextDialog("Help", lines(parts))


def _section(title: str, keys_by_meaning: dict[str, list[str]]) -> list[Content]:
    rows = [
        styled(f"{' '.join(keys):{_KEYS_WIDTH}} ", "bold $text-accent") + styled(meaning)
        for meaning, keys in keys_by_meaning.items()
    ]
    return [styled(f"\n{title}", HEADING), *rows]
