"""The screen that shows one model in tabs, with a module for each tab."""

from typing import TYPE_CHECKING

from textual.containers import Vertical

from vocabdb import Database
from vocabdb_tui.rows import literal, stored_target
from vocabdb_tui.widgets.search import SearchBox
from vocabdb_tui.workspace import InWorkspace

if TYPE_CHECKING:
    from vocabdb import Overview


class Pane(InWorkspace, Vertical):
    """The base class of a tab on the model screen. `ABOUT` is the help's first paragraph while the tab is shown."""

    ABOUT = ""
    search: SearchBox | None = None

    def __init__(self, model: str) -> None:
        super().__init__()
        self.model = model
        self.is_own = f"model = {literal(model)}"

    def reload(self) -> None:
        """Load the tab's content. This runs when the tab is first shown, and whenever the database changes."""
        raise NotImplementedError

    def take_focus(self) -> None:
        raise NotImplementedError

    def step_back(self) -> bool:
        return self.search is not None and self.search.step_back()


def overview_of(db: Database, model: str) -> "Overview":
    db.require_stored(model)  # a model that was removed must not be sought on the Hub
    return db.overview(stored_target(db, model))
