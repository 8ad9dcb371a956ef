"""The explorer's bar charts, pipeline diagrams, shaded tokens and coloured diffs, drawn as terminal text."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher

from textual.content import Content

from vocabdb.text import bar_of, stage_text, visible
from vocabdb_tui.rows import Row
from vocabdb_tui.text import MUTED, fitted, lines, steady, styled

STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
_STEPS_BOXED = 5
_BOX_SLACK = 6
_COLUMN_GAP = 2
_DIFF_STYLES = {"+": "$text-success", "-": "$text-error", "@": "$text-primary"}
_LONGEST_COMPARED = 1000
_ALIKE = 0.4
_SHADES = ("on $primary 20%", "on $foreground 8%")
_MASKED = ("underline on $success 40%", "underline on $success 20%")


def bar_chart(counts: Mapping[str, int], total: int, width: int, colour: str) -> Content:
    label_width = max(map(len, counts), default=0)
    largest = max(counts.values(), default=0) or 1
    number_width = len(f"{largest:,}")
    room = max(4, width - label_width - number_width - 7)
    return lines(
        styled(f"{label:>{label_width}} ", MUTED)
        + styled(f"{bar(count / largest * room):{room}}", colour)
        + styled(f" {count:>{number_width},}")
        + styled(f" {count / (total or 1):>4.0%}", MUTED)
        for label, count in counts.items()
    )


def bar(cells: float) -> str:
    """Return a bar of block characters that is `cells` columns long. Any length above zero is visible."""
    return bar_of(max(1, round(cells * 8)) if cells else 0)


def in_columns(cells: Sequence[Content], width: int) -> Content:
    """Lay `cells` out row by row on a grid of even columns. A cell that is longer than most takes several."""
    lengths = sorted(cell.cell_length for cell in cells) or [0]
    step = min(width, lengths[len(lengths) * 3 // 4] + _COLUMN_GAP)
    rows = [Content("")]
    for cell in cells:
        start = -(-(rows[-1].cell_length + _COLUMN_GAP) // step) * step if rows[-1] else 0
        if start and start + cell.cell_length > width:
            rows.append(cell)
        else:
            rows[-1] += Content(" " * (start - rows[-1].cell_length)) + cell
    return lines(rows)


def shaded_tokens(values: Sequence[bytes], masked: Collection[int]) -> Content:
    """Draw tokens as running text in alternating shades, underlining those whose index is in the loss mask `masked`."""
    marked = {*masked}
    styles = ((_MASKED if position in marked else _SHADES)[position % 2] for position in range(len(values)))
    return Content("").join(
        Content.styled(steady(visible(value)), style) + ("\n" if value.endswith(b"\n") else "")
        for value, style in zip(values, styles, strict=True)
    )


def pipeline_diagram(steps: Sequence[Row], width: int) -> Content:
    """Draw a tokenizer's pipeline as a row of boxes, one for each stage from the normalizer to the decoder."""
    names = {stage: [step["type"] for step in steps if step["stage"] == stage] for stage in STAGES}
    height = min(_STEPS_BOXED, max(1, *map(len, names.values())))
    arrow = "→" if width < 100 else " → "
    widths = _box_widths(names, width - 2 * len(STAGES) - len(arrow) * (len(STAGES) - 1))
    boxes = [_box(stage, names[stage], widths[stage], height) for stage in STAGES]
    return lines(
        styled(arrow if y == 1 else " " * len(arrow), "$text-accent").join(row)
        for y, row in enumerate(zip(*boxes, strict=True))
    )


def _box_widths(names: Mapping[str, list[str]], room: int) -> dict[str, int]:
    """Return the width of each stage's box in the pipeline diagram, within `room` columns in all.

    A box fits its component names if it can. When room is short, the widest box shrinks first.
    """
    widths = {stage: max(map(len, [stage, *names[stage]])) + _BOX_SLACK for stage in STAGES}
    while sum(widths.values()) > room:
        roomiest = max(STAGES, key=lambda s: (widths[s] > max(map(len, [s, *names[s]])), widths[s] - len(s)))
        if widths[roomiest] == len(roomiest):
            break
        widths[roomiest] -= 1
    return widths


def _box(stage: str, names: list[str], width: int, height: int) -> list[Content]:
    edge = "$text-primary" if names else "$foreground 40%"
    shown = names if len(names) <= height else [*names[: height - 1], f"+{len(names) - height + 1} more"]
    padded = itertools.islice(itertools.chain(shown or ["none"], itertools.repeat("")), height)
    side = styled("│", edge)
    body = [
        side + styled(fitted(steady(name).center(width), width), "bold" if names else MUTED) + side for name in padded
    ]
    return [styled(f"╭{stage.replace('_', '-'):─<{width}}╮", edge), *body, styled(f"╰{'─' * width}╯", edge)]


def pipeline_settings(steps: Sequence[Row]) -> Content:
    """Draw a line for each component of a tokenizer's pipeline that has settings, with those settings in full."""
    described = ((step, stage_text(step["type"], step["config"])) for step in steps)
    return lines(
        styled(f"{step['stage'].replace('_', '-'):15}", MUTED)
        + styled(step["type"], "bold")
        + styled(text.removeprefix(step["type"]))
        for step, text in described
        if text != step["type"]
    )


def diff_lines(text: str) -> Content:
    """Colour a unified diff. Where one line is replaced by another, highlight the words that differ."""
    rows = text.split("\n")
    drawn = [styled(row, _DIFF_STYLES.get(row[:1], "")) for row in rows]
    runs = [list(run) for _, run in itertools.groupby(range(len(rows)), lambda number: rows[number][:1])]
    for old, new in itertools.pairwise(runs):
        if (rows[old[0]][:1], rows[new[0]][:1]) == ("-", "+") and not rows[old[0]].startswith("---"):
            for before, after in zip(old, new, strict=False):
                drawn[before], drawn[after] = _with_changed_words(drawn[before], drawn[after])
    return lines(drawn)


def _with_changed_words(old: Content, new: Content) -> tuple[Content, Content]:
    words = [re.findall(r"\\n|\w+|.", side.plain[1:_LONGEST_COMPARED]) for side in (old, new)]
    starts = [list(itertools.accumulate(map(len, side), initial=1)) for side in words]
    matcher = SequenceMatcher(None, words[0], words[1], autojunk=False)
    for tag, a, b, c, d in matcher.get_opcodes() if matcher.ratio() > _ALIKE else ():
        if tag != "equal":
            old = old.stylize("reverse", starts[0][a], starts[0][b])
            new = new.stylize("reverse", starts[1][c], starts[1][d])
    return old, new
