"""The model screen's history tab: the model's stored revisions, and what each changed in the tokenizer."""

from functools import partial
from itertools import pairwise
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from vocabdb_tui.messages import REVISION_DIGITS, VERDICT_TONES, OpenDiff, Side
from vocabdb_tui.rows import Column, ListRows, Row, count_column
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.text import MUTED, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table


class HistoryPane(Pane):
    ABOUT = (
        "The stored revisions, newest first, and what each did to the tokenizer. Enter shows the diff from "
        "the revision before. Marks last across screens, so a revision can be compared with another model."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "mark", "mark", "Mark the revision"),
        key("d", "diff", "diff", "Diff two marks, or one mark and the cursor"),
    ]
    search: RowFilter

    def __init__(self, model: str) -> None:
        super().__init__(model)
        columns = [
            Column("revision", width=REVISION_DIGITS + 2, text=self._label_of),
            Column("ingested_at", "date", text=_date_of, tone="muted"),
            count_column("vocab_size", "tokens"),
            Column("verdict", tone=lambda row: VERDICT_TONES.get(row["verdict"])),
            Column("change", width=16, share=2),
            Column("title", width=16, share=1, needs=110, tone="muted"),
        ]
        self.table = Table(columns, id="history")
        self.search = RowFilter(self.table)
        self.detail = Words(id="revision-detail")

    def compose(self) -> ComposeResult:
        yield self.search
        yield self.table
        yield self.detail

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        columns = "revision, modified_at, ingested_at, vocab_size, title, is_latest"
        query = f"SELECT {columns}\nFROM revisions\nWHERE {self.is_own}\nORDER BY ingested_at DESC"
        self.table.show(ListRows(partial(self.db.log, self.model), query, vars), cursor=self.table.place)

    def _side_of(self, row: Row) -> Side:
        return Side(self.model, row["revision"])

    def _label_of(self, row: Row) -> str:
        return ("● " if self._side_of(row) in self.workspace.marks else "") + str(row["revision"][:REVISION_DIGITS])

    def on_table_highlighted(self) -> None:
        row = self.table.current
        if row is None:
            self.detail.show(Content(""))
            return
        stored = f"{row['revision']}, stored {row['ingested_at']:%Y-%m-%d %H:%M} UTC"
        texts = ((row["title"], "bold"), (row["change"], ""), (stored, MUTED))
        self.detail.show(lines(styled(text, style) for text, style in texts if text))

    def on_table_selected(self, event: Table.Selected) -> None:
        source = self.table.source
        revisions = [entry.revision for entry in source.items] if isinstance(source, ListRows) else []
        if earlier := dict(pairwise(revisions)).get(event.row["revision"]):
            self.workspace.open(OpenDiff(Side(self.model, earlier), self._side_of(event.row)))
        else:
            self.workspace.tell("This is the first stored revision, so there is none to compare it with.")

    def action_mark(self) -> None:
        if (row := self.table.current) is not None:
            self.workspace.toggle_mark(self._side_of(row))
            self.table.refresh()

    def action_diff(self) -> None:
        row = self.table.current
        sides = self.workspace.sides_to_diff(None if row is None else self._side_of(row))
        if len(sides) == 2:
            self.workspace.open(OpenDiff(*sides))
        else:
            self.workspace.tell("Mark one model or revision with space, then press d on another.")


def _date_of(row: Row) -> str:
    return f"{row['modified_at'] or row['ingested_at']:%Y-%m-%d}"
