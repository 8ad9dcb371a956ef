"""How one model splits the playground's text."""

from collections.abc import Iterator
from functools import partial

from rich.cells import cell_len
from textual.content import Content

from vocabdb import Database, Encoding
from vocabdb.output.display import counted, quoted, visible
from vocabdb_tui.rows import stored_target
from vocabdb_tui.text import MUTED, fitted, lines, steady, styled
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.workspace import InWorkspace

_TOKENS_SHOWN = 1000
_FILLS = ("on $primary 35%", "on $warning 30%", "on $success 30%", "on $error 25%")


class Splitting(InWorkspace, Words):
    """One job runs at a time, then the newest text is taken: cancelling would restart a slow first load."""

    def __init__(self, model: str) -> None:
        super().__init__(styled("Loading…", MUTED))
        self.model = model
        self.encoding: Encoding | None = None
        self.shows_ids = True
        self._wanted: tuple[str, bool] | None = None
        self._is_busy = False
        self.border_title = styled(model, "bold")

    def split(self, text: str, adds_special: bool) -> None:
        self._wanted = (text, adds_special)
        self._start()

    def _start(self) -> None:
        if self._wanted is not None and not self._is_busy:
            work = partial(_encoded, self.db, self.model, *self._wanted)
            self._wanted, self._is_busy = None, True
            self.workspace.jobs.start(self, "encode", work, self._take, self._fail)

    def _take(self, encoding: Encoding) -> None:
        self.encoding, self._is_busy = encoding, False
        self.border_title = styled(self.model, "bold") + styled(f"  {counted(encoding.count, 'token')}")
        self.draw()
        self._start()

    def _fail(self, message: str) -> None:
        self.encoding, self._is_busy = None, False
        self.show(styled(message, "$text-error"))
        self._start()

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        if self.encoding is not None:
            width = self.size.width or self.app.size.width
            self.show(lines([*_rows(self.encoding, width, self.shows_ids), *_remarks(self.encoding)]))


def _encoded(db: Database, model: str, text: str, adds_special: bool) -> Encoding:
    return db.encoding(stored_target(db, model), text, adds_special)


def _rows(encoding: Encoding, width: int, shows_ids: bool) -> Iterator[Content]:
    """A bar parts the tokens, so that they can be told apart without colour."""
    rows: list[list[tuple[Content, Content]]] = [[]]
    used = 0
    for index, (token_id, value) in enumerate(zip(encoding.ids[:_TOKENS_SHOWN], encoding.bytes, strict=False)):
        text = visible(value).replace("␣", r"\u2423").replace(" ", "␣")
        text = steady(text) if shows_ids else text  # only the ids need the widths to be sure
        size = max(1, min(width - 1, max(cell_len(text), len(str(token_id)) * shows_ids)))
        if used + size + 1 > width:
            rows.append([])
            used = 0
        used += size + 1
        shown = text if cell_len(text) <= size else fitted(text, size)
        piece = styled(shown, _FILLS[index % len(_FILLS)]) + " " * (size - cell_len(shown))
        rows[-1].append((piece + styled("│", "$foreground 30%"), styled(f"{token_id:<{size + 1}}", MUTED)))
    for row in rows:
        yield Content("").join(piece for piece, _ in row)
        if shows_ids:
            yield Content("").join(number for _, number in row)


def _remarks(encoding: Encoding) -> Iterator[Content]:
    if encoding.count > _TOKENS_SHOWN:
        yield styled(f"Cut to the first {_TOKENS_SHOWN:,} tokens.", MUTED)
    if not encoding.round_trip:
        yield styled(f"≠ decodes as {steady(quoted(encoding.decoded, 200))}", "$text-warning")
