"""The screen on which `demo` ends. Every figure on it is read from the store, and it fits 80 columns by 24 lines."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.table import table_lines
from vocabdb.text import command_line, visible
from vocabdb_data.faults import FAULTS
from vocabdb_data.wheels import known_wheels

if TYPE_CHECKING:
    from vocabdb.database import Database

Row = dict[str, Any]

# The real models come first, if there are any; of those with the same figures, one stands for all.
_NOTABLE = """
SELECT model, duplicate_groups AS duplicates, harmful_duplicates AS harmful, missing_bytes AS "missing bytes",
    dropped_bytes AS dropped
FROM models WHERE model IN ? AND duplicate_groups + missing_bytes > 0
QUALIFY row_number() OVER (
    PARTITION BY source = 'example', duplicates, harmful, missing_bytes, dropped ORDER BY length(model), model) = 1
ORDER BY source = 'example', harmful + dropped DESC, duplicates DESC, lost_characters DESC, model LIMIT 4"""
_LARGEST_STEPS = """
SELECT * FROM (
    FROM releases WHERE family = ? AND model IN ? AND previous IS NOT NULL
    ORDER BY moved + added DESC, position LIMIT 2
) ORDER BY position"""


def tour(database: "Database", models: Sequence[str]) -> Iterator[str]:
    """Yield the lines that show the demo's `models`: their bytes, a family's releases, the faults, and what to try."""
    family = max(known_wheels(), key=lambda wheel: len(wheel.models)).family
    notable = database.rows(_NOTABLE, [models])
    steps = database.rows(_LARGEST_STEPS, [family, models])
    yield from table_lines(list(notable[0]), [list(row.values()) for row in notable]) if notable else ()
    yield _heading(f"What a {family} release changed")
    yield from map(_step_line, steps)
    if not steps:
        yield "Its wheel was not fetched. Run `vocabdb demo` online to see."
    yield _heading("Five faults that users have met, and the rules that find them")
    yield from _fault_lines(database)
    yield _heading("Try next")
    yield from (f"  {command}" for command in _things_to_try(steps))


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)


def _step_line(step: Row) -> str:
    changes = f"{step['added']:,} tokens added, {step['removed']:,} removed, {step['moved']:,} moved"
    return visible(f"{step['previous_model']} to {step['model']}: {changes}")


def _fault_lines(database: "Database") -> Iterator[str]:
    width = max(len(fault.example) for fault in FAULTS)
    rows = database.rows("SELECT model, rule FROM findings WHERE model IN ?", [[fault.example for fault in FAULTS]])
    found = {(row["model"], row["rule"]) for row in rows}
    for fault in FAULTS:
        rules = [rule for rule in fault.rules if (fault.example, rule) in found]
        yield f"{fault.example:{width}}  {fault.symptom}: {', '.join(rules) or 'not found'}"


def _things_to_try(steps: Sequence[Row]) -> Iterator[str]:
    pair = (steps[0]["previous_model"], steps[0]["model"]) if steps else ("example/base", "example/added-words")
    yield command_line("vocabdb", "diff", *pair)
    yield "vocabdb sql \"FROM missing_characters WHERE effect = 'dropped'\""
    yield "vocabdb check example/no-spaces"
