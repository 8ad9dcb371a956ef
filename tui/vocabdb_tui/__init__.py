"""The terminal UI that `vocabdb tui` opens, called the explorer. It uses only vocabdb's public API."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vocabdb import Database
    from vocabdb_tui.app import Explorer
    from vocabdb_tui.opening import Opening


def explorer_for(database: "Database", state_path: Path | None = None, opening: "Opening | None" = None) -> "Explorer":
    """Import and build the explorer's Textual app for `database`, without running it.

    For a quick start this freezes the garbage collector's objects in the whole process, so call it only in a process
    that does nothing else.
    """
    # Imports make many objects and no garbage, so collecting during them, or scanning them later, is wasted time.
    gc.disable()
    try:
        from vocabdb_tui.app import Explorer
    finally:
        gc.freeze()
        gc.enable()
    return Explorer(database, state_path, opening)


def run(database: "Database", targets: Sequence[str] = ()) -> None:
    """Run the terminal explorer on `database` until the user quits. It opens on one target, or on the diff of two."""
    from vocabdb.disk.scratch import cleanup_on_termination
    from vocabdb_tui.opening import opening_for

    # Repairs and exports are written by threads, which cannot handle signals.
    with cleanup_on_termination(), opening_for(database, targets) as (shown, opening):
        app = explorer_for(shown, opening=opening)
        app.run()
    if app.addition is not None and app.addition.is_running:
        print("stopping the ingest once the current source is read", file=sys.stderr)
