"""The diff screen's summary: the tokens of each script as a chart, and a table of what else differs."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from textual.content import Content

from vocabdb import Change, Diff
from vocabdb.compare.overview import SPECIAL_TOKENS, is_about_tokens, leading_scripts
from vocabdb.compare.wording import Section, role_holder, stages_text
from vocabdb.text import listed, quoted
from vocabdb_tui.drawing import STAGES
from vocabdb_tui.screens.diff.id_bars import LOOKS
from vocabdb_tui.text import HEADING, MUTED, fitted, lines, steady, styled

_BARS = {"removed": LOOKS["removed"], "kept": LOOKS["same"], "added": LOOKS["added"]}
_LABEL_WIDTH = 15
_WIDEST = 130
_LONGEST_STAGE = 56
_MARKERS_NAMED = 3
_MARKER_KINDS = ("special", "added", "unknown")
_SHORTER_LABELS = {"tokens for the same text": "sample's tokens"}


def summary_of(diff: Diff, sections: Sequence[Section], width: int, is_roomy: bool) -> Content:
    """Draw the summary of `diff`. Unless the screen `is_roomy`, it has fewer scripts and no empty lines."""
    width = min(width, _WIDEST)
    gap = [Content("")] if is_roomy else []
    parts = [*_script_chart(diff, width, 10 if is_roomy else 4), *gap, *_table(diff, width)]
    if sections:
        parts.append(styled("\nEnter lists  ", HEADING) + styled(" · ".join(section.title for section in sections)))
    return lines(parts)


def _script_chart(diff: Diff, width: int, most: int) -> Iterator[Content]:
    scripts = leading_scripts(diff, most)
    if not scripts:
        yield styled("Tokens by script  ", HEADING) + styled("None was added or removed.", MUTED)
        return
    label_width = max(len("Tokens by script"), *map(len, scripts))
    widths = {name: max(len(name) + 2, *(len(f"{own[name]:,}") for own in scripts.values())) for name in _BARS}
    room = max(3, width - label_width - sum(widths.values()) - 2 * len(widths) - 1)
    largest = max(sum(own.values()) for own in scripts.values())
    legend = (styled(" " * (widths[name] - len(name))) + styled(*_BARS[name]) + f" {name}" for name in _BARS)
    yield styled("Tokens by script".ljust(label_width + 1 + room), HEADING) + Content("").join(legend)
    for script, counts in scripts.items():
        bar = _stacked_bar(counts, largest, room)
        numbers = "".join(f"{counts[name]:>{widths[name] + 2},}" for name in _BARS)
        yield styled(f"{script:>{label_width}} ", MUTED) + bar + " " * (room - bar.cell_length) + numbers


def _stacked_bar(counts: Mapping[str, int], largest: int, room: int) -> Content:
    """Draw one script's removed, kept and added tokens end to end. Any count above zero is visible."""
    cells = {name: 1 + counts[name] * (room - len(_BARS)) // largest for name in _BARS if counts[name]}
    return Content("").join(styled(_BARS[name][0] * count, _BARS[name][1]) for name, count in cells.items())


def _table(diff: Diff, width: int) -> Iterator[Content]:
    """Draw the facts of both sides: first the size, the pipeline and the special tokens, and last what is alike."""
    if not diff.overview:
        return
    facts = {row.name: row for row in diff.overview if not is_about_tokens(row)}
    roles = (Change(role.name, role_holder(role.a), role_holder(role.b)) for role in diff.roles)
    leading = [facts.pop("size"), *_stages(diff, facts), facts.pop(SPECIAL_TOKENS), *_markers(diff), *roles]
    rest = sorted(facts.values(), key=lambda row: row.a == row.b)
    room = (width - _LABEL_WIDTH) // 2 - 1
    names = (fitted(steady(f"{side} {name}"), room) for side, name in (("a", diff.a), ("b", diff.b)))
    yield styled(" " * _LABEL_WIDTH + "".join(f" {name}" for name in names), HEADING)
    for row in (*leading, *rest):
        yield from _row(row, room)


def _stages(diff: Diff, facts: dict[str, Change]) -> Iterator[Change]:
    """Yield a row for each stage of the pipeline that differs. One that `facts` has in plain words is taken from it."""
    changes = {change.name: change for change in diff.pipeline}
    for stage in dict.fromkeys([*STAGES, *changes]):
        fact = {"normalizer": "normalizer", "model": "algorithm"}.get(stage, "")
        if fact in facts and facts[fact].a != facts[fact].b:
            yield facts.pop(fact)
        elif stage in changes:
            facts.pop(fact, None)
            a = _in_short(changes[stage].a)
            b = _in_short(changes[stage].b)
            yield Change(stage.replace("_", "-"), a, f"{b} (other settings)" if a == b else b)


def _in_short(components: Sequence[Mapping[str, Any]] | None) -> str:
    """Describe the components of a stage: with their settings if those are short, or else by their types alone."""
    text = stages_text(components)
    if len(text) <= _LONGEST_STAGE:
        return text
    return ", ".join(str(component.get("type", "")) for component in components or ())


def _markers(diff: Diff) -> Iterator[Change]:
    """Yield a row with the special and added tokens that only one side has, if there are any."""
    own = [change for change in diff.tokens if change.change in ("added", "removed", "relabelled")]
    a = [change.bytes for change in own if change.kind_a in _MARKER_KINDS]
    b = [change.bytes_b or change.bytes for change in own if change.kind_b in _MARKER_KINDS]
    if a or b:
        names = (listed([quoted(token, 30) for token in side], _MARKERS_NAMED) or "none" for side in (a, b))
        yield Change("its own markers", *names)


def _row(row: Change, room: int) -> Iterator[Content]:
    label = fitted(steady(_SHORTER_LABELS.get(row.name, row.name)), _LABEL_WIDTH, right=True)
    a, b = (textwrap.wrap(steady(text), room - 1, break_on_hyphens=False) for text in (row.a, row.b))
    for name, left, right in zip_longest([label], a, b, fillvalue=""):
        cells = styled(f"{fitted(left, room)} {right}", MUTED if row.a == row.b else "")
        yield styled(f"{name or ' ' * _LABEL_WIDTH} ", MUTED) + cells
