"""Typed access to the app, for widgets and screens."""

from typing import TYPE_CHECKING, cast

from vocabdb import Database

if TYPE_CHECKING:
    from textual.dom import DOMNode

    from vocabdb_tui.app import Explorer


class InExplorer:
    @property
    def explorer(self) -> "Explorer":
        return cast("Explorer", cast("DOMNode", self).app)

    @property
    def db(self) -> Database:
        return self.explorer.db
