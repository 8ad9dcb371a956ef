"""The state that all screens share: the database connection, background jobs, marked models and editor texts."""

from pathlib import Path
from typing import cast

from textual.app import App
from textual.dom import DOMNode
from textual.notifications import SeverityLevel
from textual.screen import Screen

import vocabdb
from vocabdb.state import State
from vocabdb.text import visible_lines
from vocabdb_tui.adding import Addition
from vocabdb_tui.jobs import Jobs
from vocabdb_tui.messages import Request, Side
from vocabdb_tui.themes import DARK, LIGHT


class Workspace(App[None]):
    """The base class of the explorer app, with the state that all screens share.

    It imports no screen: a screen opens another by passing `open` a request such as `OpenModel`.
    """

    def __init__(self, database: vocabdb.Database, state_path: Path | None = None) -> None:
        super().__init__()
        # A new connection, since the caller's connection would print its notices over the screen.
        self.db = vocabdb.connect(database.path, offline=database.offline, notify=self._tell_once)
        self._told: set[str] = set()
        self.jobs = Jobs(self.db, self.complain)
        self.state = State(state_path)
        self.is_temporary = False  # whether the database is a copy that goes when the explorer ends
        self.marks: list[Side] = []
        self.addition: Addition | None = None
        self.draft_query = ""
        self.drafts: dict[str, str] = {}  # the texts typed in each mode of the playground, and in the normalizer tab
        self.audit_answers: dict[str, str] = {}

    def open(self, request: Request) -> None:
        """Open the screen for `request` at once. Through the message queue, keys typed ahead would overtake it."""
        self.push_screen(self.screen_for(request))

    def screen_for(self, request: Request) -> Screen[None]:
        raise NotImplementedError

    def tell(self, message: str, severity: SeverityLevel = "information") -> None:
        """Show `message` as a toast notification. Any thread may call this."""
        self.notify(visible_lines(message), severity=severity, markup=False)

    def _tell_once(self, notice: str) -> None:
        """Show a notice of the API only the first time, since each key that is typed may load the model again."""
        if notice not in self._told:
            self._told.add(notice)
            self.tell(notice)

    def complain(self, message: str) -> None:
        self.tell(message, "error")

    def toggle_mark(self, side: Side) -> None:
        self.marks = [mark for mark in self.marks if mark != side] + ([side] if side not in self.marks else [])

    def sides_to_diff(self, current: Side | None) -> list[Side]:
        """Return the last two marks, or else the only mark and `current`, the model in view. There may be fewer."""
        if len(self.marks) > 1:
            return self.marks[-2:]
        return [side for side in dict.fromkeys([*self.marks, current]) if side]

    def switch_brightness(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name


class InWorkspace:
    """A mixin that gives widgets and screens typed access to the running app (`workspace`) and its database (`db`)."""

    @property
    def workspace(self) -> Workspace:
        return cast(Workspace, cast(DOMNode, self).app)

    @property
    def db(self) -> vocabdb.Database:
        return self.workspace.db
