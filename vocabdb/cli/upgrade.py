"""The layout of the upgrade table, which `diff` prints for many models under two loaders."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import CANNOT_RUN, FAULTS, report_error
from vocabdb.cli.output import Output
from vocabdb.cli.table import wrapped
from vocabdb.text import counted, percent, visible

if TYPE_CHECKING:
    from vocabdb.compare.upgrade import Upgrade


def show_upgrades(upgrades: "Iterable[Upgrade]", exit_code: bool, output: Output) -> None:
    from vocabdb.compare.upgrade import Upgrade

    rows = list(upgrades)
    if output.is_for_people:
        output.lines(_lines(rows))
    elif output.format in ("json", "jsonl"):
        output.records(Upgrade, rows)
    else:
        cells = [(" ".join(row.changes), " ".join(row.unknown), row.example, row.cure) for row in rows]
        flat = [
            (row.model, row.affected, *(cell or None for cell in own)) for row, own in zip(rows, cells, strict=True)
        ]
        output.rows(["model", "affected", "changes", "unknown", "example", "cure"], flat)
    if exit_code and any(row.changes for row in rows):
        sys.exit(FAULTS)
    if exit_code and any("ids" in row.unknown for row in rows):
        report_error("nothing is seen to change, but the ids of some models could not be compared")
        sys.exit(CANNOT_RUN)


def _lines(rows: "Sequence[Upgrade]") -> Iterator[str]:
    """Yield a row for each model, those that change most first, with the example and the cure below a change."""
    width = max(len(visible(row.model)) for row in rows)
    yield click.style(f"{'model':{width}}  affected  changes", bold=True)
    for row in sorted(rows, key=lambda row: (not row.changes, "loads" not in row.changes, -(row.affected or 0))):
        affected = "" if row.affected is None else percent(row.affected)
        yield f"{visible(row.model):{width}}  {affected:>8}  {_changes(row)}"
        if row.example:
            yield click.style(wrapped(visible(row.example), "    "), dim=True)
        if row.cure:
            yield wrapped(visible(row.cure), "    Cure: ")
    changed = sum(bool(row.changes) for row in rows)
    unknown = sum(not row.changes and "ids" in row.unknown for row in rows)
    yield ""
    yield f"Of {counted(len(rows), 'model')}, {changed:,} will change." + (
        f" Not compared: {unknown:,}." if unknown else ""
    )


def _changes(row: "Upgrade") -> str:
    if "ids" in row.unknown and not row.changes:
        return f"unknown: {visible(row.why_unknown['ids'])}"
    unknown = f" (unknown: {', '.join(row.unknown)})" if row.unknown and "loads" not in row.changes else ""
    return (", ".join(row.changes) or "none") + unknown
