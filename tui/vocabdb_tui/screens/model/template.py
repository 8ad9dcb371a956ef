"""The model screen's template tab: the chat template, and how it renders a set of test conversations."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content

from vocabdb import Database
from vocabdb.check.chat_examples import chat_text
from vocabdb.text import counted, visible, visible_lines
from vocabdb_tui.drawing import shaded_tokens
from vocabdb_tui.rows import Column, ListRows, Row, stored_target
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.text import HEADING, MUTED, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table

if TYPE_CHECKING:
    from vocabdb.inspect.template_matrix import TemplateMatrix, TriedChat

_PROPERTIES = ("renders", "texts", "prefix", "mask")
_LONGEST_SOURCE = 60_000  # characters


def _verdict_column(name: str) -> Column:
    marks, tones = {True: "✓", False: "✗", None: "·"}, {True: "success", False: "error", None: "muted"}
    return Column(name, text=lambda row: marks[row[name]], tone=lambda row: tones[row[name]])


class TemplatePane(Pane):
    ABOUT = (
        "The conversations that the chat template was tried on. renders: it does not crash. texts: each text comes "
        "out once and unaltered. prefix: the chat starts with its prompt. mask: the loss mask holds the answer and "
        "its stop token. A dot is for what was not tested, or what the template refuses. Below is the chat's prompt, "
        "a shade for each token, with the loss mask underlined."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("o", "source", "source", "Give more or less room to the template's source, with the tag to blame"),
        key("n", "next_failure", "next ✗", "The next conversation that fails"),
        key("t", "next_template", "template", "The model's next template"),
    ]
    search: RowFilter

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.table = Table(
            [Column("name", "conversation", 20, share=1), *map(_verdict_column, _PROPERTIES)], id="matrix"
        )
        self.search = RowFilter(self.table)
        self.status = Words(id="template-status")
        self.detail = Prose(id="chat-detail")
        self.source = Prose(id="template-source")
        self._matrix: TemplateMatrix | None = None
        self._pieces: tuple[str, str, str] | None = None

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.search
        with Horizontal():
            yield Vertical(self.table, self.detail, id="template-chats")
            yield self.source

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        self._load(self._matrix.name if self._matrix else None)

    def _load(self, name: str | None) -> None:
        self.table.say("Trying the template…")
        self.workspace.jobs.start(self, "matrix", partial(_matrix_of, self.db, self.model, name), self._show)

    def _show(self, matrix: "TemplateMatrix | None") -> None:
        self._matrix = matrix
        chats = matrix.chats if matrix else []
        empty = f"No chat renders: {matrix.error}" if matrix else "This model has no chat template."
        self.set_class(matrix is None, "-empty")
        self.table.show(ListRows(lambda: chats, None, _row_of), visible(empty), self.table.place)
        if matrix:
            failing = sum(not all(each.holds.values()) for each in chats)
            summary = f"{matrix.name} in {matrix.file}: {counted(len(chats), 'conversation')}, {failing} with a fault"
            self.status.show(styled(summary, MUTED))
            self._show_source(None)
        self.refresh_bindings()

    def on_table_highlighted(self) -> None:
        chat = self.table.current["chat"] if self.table.current else None
        self.detail.show(lines(_described(chat)) if chat else Content(""))
        self._show_source(chat.blamed if chat else None)

    def on_table_selected(self) -> None:
        self.screen.set_focus(self.source if self.has_class("-source") else self.detail)

    def _show_source(self, blamed: tuple[int, int] | None) -> None:
        pieces = _pieces_of(self._matrix.source if self._matrix else "", blamed or (0, 0))
        if pieces != self._pieces:
            self._pieces = pieces
            before, tag = len(pieces[0]), len(pieces[1])
            self.source.show(_highlighted("".join(pieces)).stylize("bold on $error 40%", before, before + tag))
            self.call_after_refresh(self._reveal)

    def _reveal(self) -> None:
        width = max(1, self.source.scrollable_content_region.width)
        before = self._pieces[0] if self._pieces else ""
        above = sum(max(1, -(-len(line) // width)) for line in before.split("\n"))
        self.source.scroll_to(y=max(0, above - 4), animate=False)

    def action_source(self) -> None:
        self.toggle_class("-source")
        self.call_after_refresh(self._reveal)

    def action_next_failure(self) -> None:
        total = self.table.total or 0
        cursor = self.table.cursor
        rows = ((n % total, self.table.row_at(n % total)) for n in range(cursor + 1, cursor + 1 + total))
        failing = (position for position, row in rows if row and False in map(row.get, _PROPERTIES))
        self.table.action_move(next(failing, cursor) - cursor)

    def action_next_template(self) -> None:
        if self._matrix:
            names = self._matrix.names
            self._load(names[(names.index(self._matrix.name) + 1) % len(names)])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._matrix is not None and (action != "next_template" or len(self._matrix.names) > 1)

    def step_back(self) -> bool:
        if not (self.detail.has_focus or self.source.has_focus):
            return self.search.step_back()
        self.take_focus()
        return True


def _matrix_of(db: Database, model: str, name: str | None) -> "TemplateMatrix | None":
    has_template = db.rows("SELECT name FROM chat_templates WHERE model = ?", [model])
    return db.matrix(stored_target(db, model), template=name) if has_template else None


def _row_of(chat: "TriedChat") -> Row:
    return {"name": chat.name, **{name: chat.holds.get(name) for name in _PROPERTIES}, "chat": chat}


def _pieces_of(source: str, span: tuple[int, int]) -> tuple[str, str, str]:
    """Split a chat template's `source`, for display, into the text before `span`, inside it and after it.

    A template that is written as one long line gets a line break after each statement.
    """
    source = source[:_LONGEST_SOURCE]
    joint = "%}" if source.count("\n") > source.count("{%") // 2 else "%}\n"
    parts = (source[: span[0]], source[span[0] : span[1]], source[span[1] :])
    before, inside, after = (visible_lines(part.replace("%}", joint).replace("\t", "    ")) for part in parts)
    return before, inside, after


@lru_cache(maxsize=2)
def _highlighted(source: str) -> Content:
    from textual.highlight import highlight  # it brings Pygments

    return highlight(source, language="jinja") if source else Content("")


def _described(chat: "TriedChat") -> Iterator[Content]:
    yield from (styled(fault, "$text-error" if False in chat.holds.values() else MUTED) for fault in chat.faults)
    if chat.ids:
        masked = f", {len(chat.masked):,} in the loss mask" if chat.masked else ""
        yield styled(counted(len(chat.ids), "token") + masked, HEADING)
        yield shaded_tokens(chat.tokens, chat.masked)
    elif chat.text:
        yield styled(chat.text)
    yield styled("Chat ", HEADING) + styled(chat_text(chat.chat))
