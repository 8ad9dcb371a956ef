"""The diff screen's two bars, one for each tokenizer, which show the ids that stayed, moved, were added or removed."""

from collections import Counter
from collections.abc import Sequence

from textual.content import Content

from vocabdb.compare.ids import IdRun
from vocabdb_tui.text import MUTED, lines, styled

LOOKS = {
    "same": ("█", "$foreground 35%"),
    "moved": ("»", "$text-warning on $warning 20%"),
    "added": ("+", "bold $text-success on $success 35%"),
    "removed": ("-", "bold $text-error on $error 35%"),
    "relabelled": ("~", "bold $text-primary on $primary 35%"),
    "merged": ("=", "$text-error on $error 20%"),
}
_RUNS_MARKED = 3
_MARGINS = 12


def id_bars(sides: tuple[Sequence[IdRun], Sequence[IdRun]], width: int) -> Content:
    sizes = [runs[-1].last + 1 if runs else 0 for runs in sides]
    per_cell = max(1, *sizes) / max(1, width - _MARGINS)
    bars = (
        styled(f"{name} ", MUTED)
        + Content("").join(styled(*LOOKS[change]) for change in _cells(runs, per_cell))
        + styled(f" {size:,}", MUTED)
        for name, runs, size in zip("ab", sides, sizes, strict=True)
    )
    return lines([*bars, *_caption(sides, per_cell, width)])


def _cells(runs: Sequence[IdRun], per_cell: float) -> list[str]:
    """Return a key of LOOKS for each character of an id bar, at `per_cell` ids a character.

    A character shows what happened to most of its ids, but the largest runs of each kind of change show however small
    they are.
    """
    if not runs:
        return []
    shares = [Counter[str]() for _ in range(max(1, round((runs[-1].last + 1) / per_cell)))]
    for run in runs:
        for cell in range(int(run.first / per_cell), min(len(shares), int((run.last + 1) / per_cell) + 1)):
            shares[cell][run.change] += round(
                min(run.last + 1, (cell + 1) * per_cell) - max(run.first, cell * per_cell)
            )
    cells = [share.most_common(1)[0][0] if share else "same" for share in shares]
    for change in ("moved", "merged", "relabelled", "removed", "added"):
        for run in _largest(runs, change)[:_RUNS_MARKED]:
            cells[min(len(cells) - 1, int(run.first / per_cell))] = change
    return cells


def _largest(runs: Sequence[IdRun], change: str) -> list[IdRun]:
    return sorted((run for run in runs if run.change == change), key=lambda run: -run.count)


def _caption(sides: tuple[Sequence[IdRun], Sequence[IdRun]], per_cell: float, width: int) -> list[Content]:
    """Return the caption line that points at the largest run of added or removed ids, or no line if there is none."""
    found = _largest(sides[1], "added")[:1] + _largest(sides[0], "removed")[:1]
    if not found:
        return []
    run = max(found, key=lambda run: run.count)
    is_within = run.change == "added" and run is not sides[1][-1] and any(r.change == "moved" for r in sides[1])
    where = f"id {run.first:,}" if run.count == 1 else f"ids {run.first:,}-{run.last:,}"
    text = f"{run.count:,} {'inserted' if is_within else run.change} at {where}"
    rest = sum(each.count for each in (*sides[0], *sides[1]) if each.change == run.change) - run.count
    text += f", and {rest:,} elsewhere" if rest else ""
    x = 2 + min(int(run.first / per_cell), width - _MARGINS - 1)
    caption = " " * x + f"└ {text}" if x + len(text) + 2 <= width else f"{text} ┘".rjust(x + 1)
    return [styled(caption, "$text-success" if run.change == "added" else "$text-error")]
