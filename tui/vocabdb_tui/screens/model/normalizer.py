"""The model screen's normalizer tab: the Replace rules and character-map entries that rewrite input text."""

import re
from collections.abc import Callable

from textual.app import ComposeResult
from textual.content import Content

from vocabdb.text import counted, quoted
from vocabdb_tui.rows import Column, QueryRows, Row, literal, stored_target, where
from vocabdb_tui.screens.dialogs import TextDialog
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.screens.model.token_detail import code_points
from vocabdb_tui.text import HEADING, MUTED, lines, styled
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_NO_RULES = "No rule is stored: the model has no normalizer, or `vocabdb recheck` has still to run."


def _with_points(key: str) -> Callable[[Row], str]:
    def text(row: Row) -> str:
        value = row[key] or ""
        points = "" if row["type"] == "regex" else " ".join(f"U+{ord(own):04X}" for own in value[:12])
        return f"{quoted(value)}  {points}"

    return text


_COLUMNS = (
    Column("type", width=8, tone="muted"),
    Column("source", "replaces", text=_with_points("source")),
    Column("target", "with", width=28, share=1, text=_with_points("target")),
)


class NormalizerPane(Pane):
    ABOUT = (
        "What the normalizer rewrites before a text is split: Replace rules, the entries of a SentencePiece "
        "character map, and what steps such as NFC do to each character. Search by a character, or as U+FB01."
    )
    search: SearchBox

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.table = Table(_COLUMNS, id="rules")
        self.search = SearchBox(self.table, "text on either side, or a code point such as U+FB01")
        self.status = Words(classes="status")
        self.summary = Words(id="normalizer-summary")

    def compose(self) -> ComposeResult:
        yield self.summary
        yield self.search.in_bar(self.status)
        yield self.table

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        self._load(self.table.place)
        self.workspace.jobs.start(self, "summary", self._in_words, self.summary.show, lambda _: None)

    def _in_words(self) -> Content:
        self.db.require_stored(self.model)  # a model that was removed must not be sought on the Hub
        return styled(self.db.overview(stored_target(self.db, self.model)).normalizer, "bold")

    def on_input_changed(self) -> None:
        self._load(delay=TYPING_PAUSE)

    def _load(self, cursor: int = 0, delay: float = 0) -> None:
        conditions = [self.is_own]
        if self.search.value:
            wanted = literal(re.sub(r"(?i)\s*U\+([0-9a-f]{2,5})\s*", _character, self.search.value))
            conditions.append(f"(contains(source, {wanted}) OR contains(target, {wanted}))")
        select = f"SELECT source, target, type\nFROM normalizer_rules{where(conditions)}"
        empty = "No rule matches." if self.search.value else _NO_RULES
        self.table.show(QueryRows(self.db, select, "source, target, type"), empty, cursor, delay)

    def on_table_loaded(self) -> None:
        self.status.show(styled(counted(self.table.total or 0, "rule"), MUTED))

    def on_table_selected(self, event: Table.Selected) -> None:
        parts = []
        for title, value in (("Replaces", event.row["source"]), ("\nWith", event.row["target"] or "")):
            parts += [styled(f"{title} {quoted(value, 1000)}", HEADING), *code_points(value.encode())]
        self.app.push_screen(TextDialog(f"A {event.row['type']} rule", lines(parts)))


def _character(code_point: re.Match[str]) -> str:
    return chr(int(code_point[1], 16))
