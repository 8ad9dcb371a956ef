"""Driving the explorer by its keys, and reading its screen."""

import asyncio
from contextlib import asynccontextmanager

from rich.cells import cell_len
from textual import events
from textual.keys import _character_to_key

from vocabdb_tui.app import Explorer

NARROW, WIDE = (80, 24), (160, 48)
AWKWARD_MODEL = "[red]o'brien[/]"
# Each token, and how it must look on screen.
AWKWARD_TOKENS = {
    "[/INST]": "[/INST]",
    "[bold]": "[bold]",
    "[@click=app.quit]x": "[@click=app.quit]x",
    "\x1b[31m": r"\x1b[31m",
    "\0": r"\x00",
    "a\nb\tc": r"a\nb\tc",
    "\u202eabc": r"\u202eabc",
    "של": "של",
    "東京": "東京",
    "🙂": "🙂",
    "👍🏽": r"👍\U0001f3fd",
    "\u0301": r"\u0301",
    "it's": "it's",
}
_PATIENCE_SECONDS = 120  # only a hang takes this long


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def screen(self):
        return self.app.screen

    @property
    def pane(self):
        return self.app.screen.pane

    @property
    def lines(self):
        """What the terminal would show."""
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        """The same on one line, so that a phrase is found wherever it wraps."""
        return " ".join(" ".join(self.lines).split())

    @property
    def notices(self):
        return [notice.message for notice in self.app._notifications]

    def _is_busy(self):
        return any(worker.name != "poll" and not worker.is_finished for worker in self.app.workers)

    async def settle(self):
        """Until no job runs, and what the last one set off has happened."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            calm_rounds = 0
            while calm_rounds < 3:
                was_busy = self._is_busy()
                await self.pilot.pause(0.005 if was_busy else 0)
                calm_rounds = 0 if was_busy or self._is_busy() else calm_rounds + 1

    async def until(self, condition):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not condition():
                await self.pilot.pause(0.005)

    def send(self, *keys):
        """As the terminal does. Pilot.press waits for an idle process, which a running query never allows."""
        for key in keys:
            character = key if len(key) == 1 else {"space": " "}.get(key)
            self.app.post_message(events.Key(_character_to_key(key) if len(key) == 1 else key, character))

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.settle()

    async def type(self, text):
        self.send(*text)
        await self.settle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def click(self, words, times=1):
        """On the first place where the screen shows them."""
        y, line = next((y, line) for y, line in enumerate(self.lines) if words in line)
        await self.pilot.click(offset=(cell_len(line[: line.index(words)]), y), times=times)
        await self.settle()

    async def search(self, text):
        await self.press("/")
        await self.type(text)
        await self.press("enter")

    async def open(self, model, *keys):
        await self.search(model)
        await self.move_to(self.screen.table, "model", model)
        await self.press("enter", *keys)

    async def mark(self, *models):
        for model in models:
            await self.search(model)
            await self.move_to(self.screen.table, "model", model)
            await self.press("space", "escape")

    async def move_to(self, table, column, value):
        await self.press(*"j" * (values(table, column).index(value) - table.cursor))

    async def run_sql(self, query):
        self.screen.editor.replace_all(query)
        await self.press("ctrl+j")


def values(table, column):
    """Of the rows that have been fetched."""
    rows = (table.row_at(index) for index in range(min(table.total, 200)))
    return [row[column] for row in rows]


@asynccontextmanager
async def exploring(database, state_path, size=NARROW, opening=None):
    app = Explorer(database, state_path, opening)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(app, pilot)
        await user.settle()
        yield user
