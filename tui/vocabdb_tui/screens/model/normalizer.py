"""The model screen's normalizer tab: what the normalizer makes of a typed text, and the list of its rules."""

import re
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb.text import counted, quoted
from vocabdb_tui.rows import Column, QueryRows, Row, literal, stored_target, where
from vocabdb_tui.screens.dialogs import TextDialog
from vocabdb_tui.screens.model import Pane, overview_of
from vocabdb_tui.screens.model.normalizer_effect import effect_of
from vocabdb_tui.screens.model.token_detail import code_point, code_points
from vocabdb_tui.text import HEADING, MUTED, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, Field, SearchBox
from vocabdb_tui.widgets.table import Table

_CODE_POINT = re.compile(r"[Uu]\+([0-9A-Fa-f]{2,5})")
_SAMPLE = "Héllo  Ｗorld: a ﬁne cafe\u0301, ½\u00a0km²"
_LONGEST_TEXT = 1000
_DRAFT = "normalizer"
_NO_RULES = "No rule is stored: the model has no normalizer, or `vocabdb recheck` has still to run."


def _with_points(key: str) -> Callable[[Row], str]:
    def text(row: Row) -> str:
        value = row[key] or ""
        points = "" if row["type"] == "regex" else " ".join(map(code_point, value[:12]))
        return f"{quoted(value)}  {points}"

    return text


_COLUMNS = (
    Column("type", width=8, tone="muted"),
    Column("source", "replaces", text=_with_points("source")),
    Column("target", "with", width=28, share=1, text=_with_points("target")),
)


class NormalizerPane(Pane):
    ABOUT = (
        "What the normalizer does to a text before it is split. Press e and type a text, to see it before and after, "
        "with the rules that fired in each step. Below are all rules: those of Replace, the entries of a SentencePiece "
        "character map, and what steps such as NFC do to each character. U+FB01 stands for that character."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("e", "type", "type a text", "Type a text, to see what the normalizer makes of it"),
    ]
    search: SearchBox

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.table = Table(_COLUMNS, id="rules")
        self.search = SearchBox(self.table, "a rule's text on either side, or a code point such as U+FB01")
        self.status = Words(classes="status")
        self.summary = Words(id="normalizer-summary")
        self.text = Field("type a text to normalize; U+00A0 stands for that character", id="normalizer-text")
        self.effect = Prose(id="normalizer-effect")

    def compose(self) -> ComposeResult:
        with self.prevent(Field.Changed):
            self.text.value = self.workspace.drafts.get(_DRAFT, "")
        yield self.summary
        yield Horizontal(Words(styled("e", "bold $text-accent"), classes="slash"), self.text, classes="bar")
        yield self.effect
        yield self.search.in_bar(self.status)
        yield self.table

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        self._load(self.table.place)
        self._normalize()
        self.workspace.jobs.start(self, "summary", self._in_words, self.summary.show, lambda _: None)

    def _in_words(self) -> Content:
        overview = overview_of(self.db, self.model)
        doubt = "\nIts files are not enough to encode, so its own code may do more." if overview.cannot_encode else ""
        return styled("Normalizer: ", MUTED) + styled(overview.normalizer, "bold") + styled(doubt, "$text-warning")

    def _normalize(self) -> None:
        self.workspace.drafts[_DRAFT] = self.text.value
        work = partial(self._effect_on, _CODE_POINT.sub(_character, self.text.value) or _SAMPLE)
        self.workspace.jobs.start(self, "effect", work, self.effect.show, self._fail, TYPING_PAUSE)

    def _effect_on(self, text: str) -> Content:
        self.db.require_stored(self.model)  # a model that was removed must not be sought on the Hub
        found = self.db.normalization(stored_target(self.db, self.model), text[:_LONGEST_TEXT])
        cut = [styled(f"Only the first {_LONGEST_TEXT:,} characters are used.", MUTED)] if text != found.text else []
        return lines([*cut, *effect_of(found)])

    def _fail(self, message: str) -> None:
        self.effect.show(styled(message, "$text-error"))

    def action_type(self) -> None:
        self.screen.set_focus(self.text)

    def on_input_submitted(self) -> None:
        self.take_focus()

    def step_back(self) -> bool:
        if self.screen.focused in (self.text, self.effect):
            self.take_focus()
            return True
        return super().step_back()

    def on_input_changed(self, event: Field.Changed) -> None:
        if event.input is self.text:
            self._normalize()
        else:
            self._load(delay=TYPING_PAUSE)

    def _load(self, cursor: int = 0, delay: float = 0) -> None:
        conditions = [self.is_own]
        if self.search.value:
            wanted = literal(re.sub(rf"\s*{_CODE_POINT.pattern}\s*", _character, self.search.value))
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


def _character(written: re.Match[str]) -> str:
    """Return the character that is `written` as a code point. Half of a surrogate pair is none, and stays as it is."""
    value = int(written[1], 16)
    return written[0] if 0xD800 <= value <= 0xDFFF else chr(value)
