"""The layout that draws several models' tokens for one text in rows, with their token boundaries lined up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from rich.cells import cell_len
from textual.content import Content

from vocabdb.encode.alignment import ends_in
from vocabdb.text import visible
from vocabdb_tui.text import MUTED, fitted, steady, styled

TOKENS_SHOWN = 1000
_FILLS = ("on $primary 35%", "on $warning 25%", "on $success 25%", "on $secondary 30%")
_KIND_STYLES = {
    "special": "bold reverse $text-accent",
    "added": "bold underline $text-accent on $accent 20%",
    "unknown": "bold reverse $text-error",
    "byte": "italic on $foreground 15%",
}
_CURSOR = "bold underline $block-cursor-foreground on $block-cursor-background"
_DISPUTED = "bold $text-warning"
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Cutting:
    """One model's tokenization of a text. `ends` has the character offset in `text` at which each token ends."""

    model: str
    text: str
    ids: Sequence[int]
    values: Sequence[bytes]
    kinds: Sequence[str]
    ends: Sequence[int]

    @classmethod
    def of(cls, model: str, text: str, ids: Sequence[int], values: Sequence[bytes], kinds: Sequence[str]) -> "Cutting":
        values, kinds = values[:TOKENS_SHOWN], kinds[:TOKENS_SHOWN]
        return cls(model, text, ids, values, kinds, ends_in(text, values, kinds))


@dataclass(frozen=True)
class Cell:
    """The screen box of one token, or of a stretch of the source text if `position` (the token's index) is None.

    Its last column draws the token boundary. `is_disputed` means that not all the models have that boundary.
    """

    x: int
    width: int
    label: str
    is_disputed: bool
    position: int | None = None


@dataclass(frozen=True)
class Line:
    """One screen line of a tokenization: the token boxes (`cells`) between the columns `left` and `right`.

    The line shows the tokens of `cutting`, or the source text itself if `cutting` is None.
    """

    cutting: Cutting | None
    cells: Sequence[Cell]
    left: int
    right: int
    gutter: int
    is_ids: bool = False

    def draw(self, cursor: int | None = None) -> Content:
        name = self.cutting.model if self.cutting and not self.is_ids else ""
        parts = [styled(fitted(steady(name), self.gutter - 1) + " " if self.gutter else "", MUTED)]
        x = self.left
        for cell in self.cells:
            start = max(cell.x, self.left)
            end = min(cell.x + cell.width, self.right)
            has_cut = end == cell.x + cell.width
            parts += [Content(" " * (start - x)), self._body(cell, end - start - has_cut, cursor)]
            parts += [self._cut(cell)] if has_cut else []
            x = end
        return Content("").join(parts)

    def _body(self, cell: Cell, width: int, cursor: int | None) -> Content:
        label = cell.label
        style = "bold"
        if self.cutting is not None and cell.position is not None:
            style = _KIND_STYLES.get(self.cutting.kinds[cell.position], _FILLS[cell.position % len(_FILLS)])
            style = _CURSOR if cell.position == cursor else style
            label, style = (str(self.cutting.ids[cell.position]), MUTED) if self.is_ids else (label, style)
        return styled(fitted(label if cell.x >= self.left else "", width) if width else "", style)

    def _cut(self, cell: Cell) -> Content:
        if self.is_ids:
            return Content(" ")
        if self.cutting is None:
            return styled("▾" if cell.is_disputed else " ", _DISPUTED)
        return styled("┃", _DISPUTED) if cell.is_disputed else styled("│", "$foreground 30%")

    def position_at(self, x: int) -> int | None:
        x += self.left - self.gutter
        return next((cell.position for cell in self.cells if cell.x <= x < cell.x + cell.width), None)


def label_of(value: bytes) -> str:
    return steady(visible(value).replace("␣", r"\u2423").replace(" ", "␣"))


def lay_out(cuttings: Sequence[Cutting], width: int, shows_ids: bool, shows_text: bool = True) -> Iterator[list[Line]]:
    """Lay out several models' tokens for one text, wrapped to `width`. Yield the lines of each wrapped stretch."""
    gutter = min(width // 5, max(cell_len(each.model) for each in cuttings) + 1) if shows_text else 0
    grid = _Grid(cuttings, shows_ids, shows_text)
    rows = ([(None, grid.text_cells())] if shows_text else []) + [(each, grid.token_cells(each)) for each in cuttings]
    for left, right in pairwise(grid.breaks(max(1, width - gutter))):
        band = []
        for cutting, cells in rows:
            own = [cell for cell in cells if cell.x < right and cell.x + cell.width > left]
            kinds = (False, True) if shows_ids and cutting else (False,)
            band += [Line(cutting, own, left, right, gutter, is_ids) for is_ids in kinds]
        yield band


class _Grid:
    """The screen columns that line up the token boundaries of several models for one text.

    Each offset at which some model ends a token gets a column, far enough right for every model's tokens to fit before
    it.
    """

    def __init__(self, cuttings: Sequence[Cutting], shows_ids: bool, shows_text: bool) -> None:
        self._text = cuttings[0].text
        self._shows_ids = shows_ids
        groups = [dict(_groups(each)) for each in cuttings]
        # Several tokens may end in one character, so a boundary is (text offset, later tokens that also end there).
        cuts = [{(end, n) for end, group in own.items() for n in range(len(group))} for own in groups]
        self._shared = set.intersection(*cuts)
        needs = defaultdict(list)
        for cutting, own in zip(cuttings, groups, strict=True):
            for start, end in pairwise([0, *own]):
                needs[end].append((start, sum(self._width(cutting, position) for position in own[end])))
        self._x = {0: max((need for _, need in needs[0]), default=0)}
        for start, end in pairwise(sorted(needs)):
            for_text = self._x[start] + (cell_len(self._text_label(start, end)) + 1) * shows_text
            self._x[end] = max(for_text, *(self._x[first] + need for first, need in needs[end]))

    def _text_label(self, start: int, end: int) -> str:
        return label_of(self._text[start:end][:_LONGEST_LABEL].encode(errors="replace"))

    def _width(self, cutting: Cutting, position: int) -> int:
        label = min(_LONGEST_LABEL, cell_len(label_of(cutting.values[position])))
        return max(1, label, len(str(cutting.ids[position])) * self._shows_ids) + 1

    def text_cells(self) -> list[Cell]:
        return [
            Cell(self._x[a], self._x[b] - self._x[a], self._text_label(a, b), (b, 0) not in self._shared)
            for a, b in pairwise(self._x)
        ]

    def token_cells(self, cutting: Cutting) -> list[Cell]:
        cells = []
        x = 0 if 0 in cutting.ends[:1] else self._x[0]
        for end, group in _groups(cutting):
            for position in group:
                later = group[-1] - position
                width = self._width(cutting, position) if later else self._x[end] - x
                is_disputed = (end, later) not in self._shared
                cells.append(Cell(x, width, label_of(cutting.values[position]), is_disputed, position))
                x += width
        return cells

    def breaks(self, room: int) -> list[int]:
        """Return the columns at which to wrap lines to `room`: token boundaries that all models share, if possible."""
        shared = [x for end, x in self._x.items() if (end, 0) in self._shared]
        breaks = [0]
        last = max(self._x.values())
        while breaks[-1] < last:
            start = breaks[-1]
            within = ([x for x in xs if start < x <= start + room] for xs in (shared, self._x.values()))
            breaks.append(last if last <= start + room else next((xs[-1] for xs in within if xs), start + room))
        return breaks


def _groups(cutting: Cutting) -> Iterator[tuple[int, list[int]]]:
    """Yield each character offset at which tokens end, with the indexes of the tokens that end there."""
    return ((end, list(group)) for end, group in groupby(range(len(cutting.ends)), cutting.ends.__getitem__))
