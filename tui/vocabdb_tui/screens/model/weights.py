"""The model screen's weights tab: whether the embeddings fit the tokenizer, and which tokens look untrained."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.message import Message

from vocabdb import Database
from vocabdb.text import counted, listed, quoted
from vocabdb_tui.drawing import bar
from vocabdb_tui.rows import LONGEST_TOKEN, Column, ListRows, Row, stored_target
from vocabdb_tui.screens.dialogs import FormDialog, Question
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table

_STYLES = {"fits": "$text-success", "wrong": "$text-error", "unknown": "$text-warning"}
_COLUMNS = (
    Column("id", is_number=True, tone="muted"),
    Column(
        "token", "suspect", width=16, share=1, holds_tokens=True, text=lambda row: quoted(row["token"], LONGEST_TOKEN)
    ),
    Column("indicator", is_number=True, tone=lambda row: "error" if row["is_untrained"] else "warning"),
    Column("reason", width=20, share=2, tone="muted"),
)
_QUESTION = Question(
    "weights", "A checkpoint, index or folder; leave it empty for the model's own", "model.safetensors"
)
_BESIDE_BARS = 36


@dataclass(frozen=True)
class _Checked:
    """A weights check's result: the verdict (`facts`, None if never run), fit by id range, and untrained tokens."""

    facts: Row | None
    bands: list[Row] = field(default_factory=list)
    suspects: list[Row] = field(default_factory=list)


class WeightsPane(Pane):
    ABOUT = (
        "Whether the embedding's rows were trained with this tokenizer, for each band of ids: the share of tokens "
        "whose nearest row is their twin's, as ' cat' and ' Cat'. Below are the tokens whose rows look untrained."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("w", "check_weights", "check weights", "Read the embedding rows, and keep the result")
    ]

    @dataclass
    class TokenWanted(Message):
        token_id: int

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.verdict = Prose(id="weights-verdict")
        self.table = Table(_COLUMNS, id="suspects")
        self._filter = RowFilter(self.table)
        self._is_reading = False

    def compose(self) -> ComposeResult:
        yield self.verdict
        yield self._filter
        yield self.table

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        if not self._is_reading:
            self.workspace.jobs.start(self, "weights", partial(self._stored, self.db), self._take, self._fail)

    def _stored(self, db: Database) -> _Checked:
        facts, bands, suspects = (
            db.rows(f"FROM {view} WHERE {self.is_own}") for view in ("weights", "weight_bands", "suspect_tokens")
        )
        return _Checked(facts[0], [*bands], [*suspects]) if facts else _Checked(None)

    def _fail(self, message: str) -> None:
        self._is_reading = False
        self.verdict.show(styled(message, "$text-error"))

    def _take(self, checked: _Checked) -> None:
        self._is_reading = False
        self.search = self._filter if checked.suspects else None  # with no rows, `/` searches the tokens
        self.verdict.show(lines(_verdict_lines(checked, self.app.size.width - _BESIDE_BARS)))
        query = f"SELECT id, token, indicator, reason\nFROM suspect_tokens\nWHERE {self.is_own}"
        is_scanned = checked.facts is not None and checked.facts["suspects"] is not None
        self.table.show(ListRows(lambda: checked.suspects, query), "No token looks untrained." if is_scanned else "")

    def action_check_weights(self) -> None:
        self.app.push_screen(FormDialog(f"Check the weights of {self.model}", [_QUESTION], self._read))

    def _read(self, answers: Mapping[str, str]) -> None:
        self._is_reading = True
        self.verdict.show(styled("Reading the rows…", MUTED))
        self.table.say("")
        work = partial(_checked, self.db, self.model, os.path.expanduser(answers["weights"].strip()))
        self.workspace.jobs.start(self, "weights", work, self._take, self._fail)

    def on_table_selected(self, event: Table.Selected) -> None:
        self.post_message(self.TokenWanted(event.row["id"]))


def _checked(db: Database, model: str, path: str) -> _Checked:
    """Check the weights at `path` against the tokenizer of `model`, and return rows named as in the SQL views.

    An empty `path` means the model's own weights. The result is also stored, unless the database is read-only.
    """
    found = db.weights(stored_target(db, model), weights=path or None)
    bands: list[Row] = [vars(band) | {"first_id": band.first, "last_id": band.last} for band in found.bands]
    facts = vars(found) | {"suspects": len(found.tokens) if found.is_scanned else None}
    return _Checked(facts, bands, [vars(suspect) for suspect in found.tokens])


def _verdict_lines(checked: _Checked, room: int) -> Iterator[Content]:
    if (facts := checked.facts) is None:
        yield styled("Its weights have not been read. Press w to ask whether they were trained with this tokenizer.")
        return
    yield styled(f" {facts['verdict']} ", f"bold reverse {_STYLES[facts['verdict']]}") + styled(
        f" {facts['file']}", "bold"
    )
    yield styled(facts["reason"] + (f" {listed(facts['fitting'])} fits." if facts["fitting"] else ""))
    for band in checked.bands:
        ids = styled(f"{band['first_id']:,}-{band['last_id']:,} ".rjust(17), MUTED)
        share = "too few pairs to tell" if band["fit"] is None else f"{bar(band['fit'] * room)} {band['fit']:.0%}"
        yield ids + styled(f"{band['verdict']:8}{share}", MUTED if band["fit"] is None else _STYLES[band["verdict"]])
    if facts["suspects"]:
        yield styled(
            f"{counted(facts['suspects'], 'token looks', 'tokens look')} untrained; no prompt has confirmed that."
        )
