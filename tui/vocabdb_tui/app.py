"""The explorer's Textual app: start-up, polling for database changes, and navigation between screens."""

import asyncio
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from textual import events
from textual.app import App, SystemCommand
from textual.binding import BindingType
from textual.command import Hit, Hits, Provider
from textual.screen import Screen

import vocabdb
from vocabdb import VocabdbError
from vocabdb_tui.messages import (
    OpenAdd,
    OpenAudit,
    OpenCost,
    OpenDiff,
    OpenFamilies,
    OpenModel,
    OpenPlayground,
    OpenReleases,
    OpenRepair,
    OpenRuns,
    OpenSql,
    Request,
)
from vocabdb_tui.opening import Opening
from vocabdb_tui.screens.models import ModelsScreen
from vocabdb_tui.screens.page import FIND_KEY, Page
from vocabdb_tui.text import styled
from vocabdb_tui.themes import DARK, LIGHT, WIDE_COLUMNS
from vocabdb_tui.widgets.key_bar import quiet_key
from vocabdb_tui.widgets.table import Table
from vocabdb_tui.workspace import Workspace

_POLL_SECONDS = 1.0
_CATCH_UP_SECONDS = 2.0
_KEYS_THAT_NEED_NO_ROW = ("escape", "ctrl+q", "q", "slash", "f", "m")


class ModelCommands(Provider):
    async def search(self, query: str) -> Hits:
        app = cast(Workspace, self.app)
        with suppress(VocabdbError):
            for row in await asyncio.to_thread(app.db.rows, _MATCHING, [query]):
                model = row["model"]
                # The matcher's own highlighter would read the name as markup.
                label = styled(f"Open {model}")
                yield Hit(len(query) / len(model), label, partial(app.open, OpenModel(model)), label.plain)


class Explorer(Workspace):
    """The Textual app that `vocabdb tui` runs. It opens on the list of stored models."""

    TITLE = "vocabdb"
    CSS_PATH = "app.tcss"
    COMMANDS = App.COMMANDS | {ModelCommands}
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE_COLUMNS, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [quiet_key("ctrl+q", "quit", "Quit"), FIND_KEY]

    def __init__(
        self, database: vocabdb.Database, state_path: Path | None = None, opening: Opening | None = None
    ) -> None:
        super().__init__(database, state_path)
        self._opening = opening
        self.is_temporary = opening is not None and opening.is_temporary
        self.animation_level = "none"
        self._generation: int | None = None
        threading.Thread(target=self._warm_up).start()
        self._take_first_theme()

    def _warm_up(self) -> None:
        """Run a first query in the background, so that DuckDB starts while Textual parses its styles.

        It also warns if an older release of vocabdb made some of the stored findings.
        """
        with suppress(vocabdb.VocabdbError):  # the list's own query will report it
            self.db.rows("SELECT 1 FROM models, vocabularies, families LIMIT 0")
            if self.db.count_stale():
                self.tell("An older release made some of these findings. `vocabdb recheck` renews them.", "warning")

    def _take_first_theme(self) -> None:
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        # Quietly, since a change of theme has every style parsed a second time.
        self.set_reactive(App.theme, DARK.name)
        self.stylesheet.set_variables(self.get_css_variables())
        if self.state.theme in self.available_themes:
            self.theme = self.state.theme

    def get_default_screen(self) -> Screen[None]:
        return ModelsScreen()

    def on_mount(self) -> None:
        self.on_look_for_commits()
        self.set_interval(_POLL_SECONDS, self.on_look_for_commits)
        self.watch(self, "theme", self.state.keep_theme, init=False)
        if self._opening is not None:
            self.open(self._opening.request)
            for notice in self._opening.notices:
                self.tell(notice)

    def action_find(self) -> None:
        """Open the find screen over any screen or dialog, or go back to its search box if it is showing."""
        from vocabdb_tui.screens.find import FindScreen

        if isinstance(self.screen, FindScreen):
            self.screen.search.begin()
        else:
            self.push_screen(FindScreen())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded and self.screen_stack:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._catch_up(event.key), _CATCH_UP_SECONDS)
        await super().on_event(event)

    async def _catch_up(self, key: str) -> None:
        """Wait for the previous key press to take effect, so that a `key` typed ahead hits the right screen and row."""
        for node in (self.focused or self.screen).ancestors_with_self[:-1]:
            is_reached = asyncio.Event()
            if node.call_later(is_reached.set):
                await is_reached.wait()
        if isinstance(self.screen, Page):
            await self.screen.is_ready.wait()
        if isinstance(self.focused, Table) and key not in _KEYS_THAT_NEED_NO_ROW:
            await self.focused.catch_up()

    def on_unmount(self) -> None:
        """Abandon any ingest and close the database, which ends the jobs that still wait for a worker process."""
        if self.addition is not None:
            self.addition.abandon()
        self.db.close()

    def on_look_for_commits(self) -> None:
        # A store that cannot be read says so in the lists; a toast each second would bury them.
        self.jobs.start(self, "poll", lambda: self.db.generation, self._note_generation, lambda _: None)

    def _note_generation(self, generation: int) -> None:
        previous = self._generation
        self._generation = generation
        for page in (screen for screen in self.screen_stack if isinstance(screen, Page)):
            page.note_addition(self.addition)
            if previous not in (None, generation):
                page.note_commit()

    def screen_for(self, request: Request) -> Screen[None]:
        """Build the screen that `request` asks for. Each screen is imported on first use, to keep start-up quick."""
        match request:
            case OpenModel(model, token_id, tab):
                from vocabdb_tui.screens.model.screen import ModelScreen

                return ModelScreen(model, tab if token_id is None else "tokens", token_id)
            case OpenDiff(a, b):
                from vocabdb_tui.screens.diff.screen import DiffScreen

                return DiffScreen(a, b)
            case OpenSql(query):
                from vocabdb_tui.screens.sql.screen import SqlScreen

                return SqlScreen(query)
            case OpenPlayground(models, text, is_chat):
                from vocabdb_tui.screens.playground.screen import PlaygroundScreen

                return PlaygroundScreen(models, text, is_chat)
            case OpenFamilies(model):
                from vocabdb_tui.screens.families import FamiliesScreen

                return FamiliesScreen(model)
            case OpenReleases(model):
                from vocabdb_tui.screens.releases import ReleasesScreen

                return ReleasesScreen(model)
            case OpenCost(models):
                from vocabdb_tui.screens.cost import CostScreen

                return CostScreen(models)
            case OpenAudit(model):
                from vocabdb_tui.screens.audit import AuditScreen

                return AuditScreen(model)
            case OpenRepair(model, finding):
                from vocabdb_tui.screens.repair import RepairScreen

                return RepairScreen(model, finding)
            case OpenAdd(offer):
                from vocabdb_tui.screens.add import AddDialog

                return AddDialog(offer)
            case OpenRuns():
                from vocabdb_tui.screens.runs import RunsScreen

                return RunsScreen()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            yield SystemCommand("Find a token", "In every stored model", self.action_find)
            yield SystemCommand("Diff", "Compare two models", screen.action_diff)
            yield SystemCommand("Releases", "What each release of a family changed", screen.action_releases)
            yield SystemCommand("Playground", "Watch several models split a text", screen.action_playground)
            yield SystemCommand("Families", "The stored models as a tree", screen.action_families)
            yield SystemCommand("Cost", "The tokens that a text takes under each model", screen.action_cost)
            yield SystemCommand("Audit", "Check a training set with a model's tokenizer", screen.action_audit)
            yield SystemCommand("SQL", "Query the database", screen.action_query)
            yield SystemCommand("Runs", "What each ingest and nightly sync changed", screen.action_runs)
            yield SystemCommand("Add a model", "From a path, the Hub or a local cache", screen.action_add)
            yield SystemCommand("Help", "The keys of this screen", screen.action_help)
        yield SystemCommand("Light or dark", "Switch between the two", self.switch_brightness)
        yield from (c for c in super().get_system_commands(screen) if c.title not in ("Keys", "Maximize"))


_MATCHING = """SELECT model FROM models WHERE contains(lower(model), lower(?))
ORDER BY length(model), downloads DESC, model LIMIT 20"""
