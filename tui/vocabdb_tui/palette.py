"""Stored models in the command palette."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import cast

from textual.command import Hit, Hits, Provider

from vocabdb import VocabdbError
from vocabdb_tui.messages import OpenModel
from vocabdb_tui.text import styled
from vocabdb_tui.workspace import Workspace

_MATCHING = """SELECT model FROM models WHERE contains(lower(model), lower(?))
ORDER BY length(model), downloads DESC, model LIMIT 20"""


class ModelCommands(Provider):
    async def search(self, query: str) -> Hits:
        app = cast(Workspace, self.app)
        with suppress(VocabdbError):
            for row in await asyncio.to_thread(app.db.rows, _MATCHING, [query]):
                model = row["model"]
                # The matcher's own highlighter would read the name as markup.
                label = styled(f"Open {model}")
                yield Hit(len(query) / len(model), label, partial(app.open, OpenModel(model)), label.plain)
