"""The terminal explorer. It uses only vocabdb's public API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vocabdb import Database


def run(database: "Database") -> None:
    """Explore the database until the user quits."""
    from vocabdb_tui.app import Explorer

    app = Explorer(database)
    try:
        app.run()
    finally:
        app.close()
