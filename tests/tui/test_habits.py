"""The keys that work everywhere, and the home screen's filter."""

import pytest

from tests.tui.driver import values
from vocabdb.errors import UsageError
from vocabdb_tui.model_list import conditions_for
from vocabdb_tui.widgets.table import Table

# From the home screen, once the cursor is on example/no-spaces.
WAYS_TO_TABLES = {
    "models": [],
    "tokens": ["enter", "2"],
    "duplicates": ["enter", "2", "f"],
    "findings": ["enter", "5"],
    "who else": ["enter", "5", "w"],
    "history": ["enter", "6"],
    "changes": ["k", "space", "j", "d", "enter", "enter"],
    "families": ["t"],
    "members": ["t", "enter"],
    "cost": ["$"],
    "results": ["v", "ctrl+r"],
    "frequencies": ["v", "ctrl+r", "f"],
    "runs": ["r"],
    "report": ["r", "enter"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WAYS_TO_TABLES)
async def test_each_table_sorts_and_searches(explore, demo_db, name):
    async with explore(demo_db) as user:
        await user.press("G", *WAYS_TO_TABLES[name])
        table = user.app.focused
        assert isinstance(table, Table) and (total := table.total)
        await user.press("s")
        assert table.order is not None and table.total == total and table.current is not None
        await user.search("qqzz")
        assert table.total == 0
        await user.press("escape")
        assert table.total == total


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("errors>0", ["no-spaces", "wrong-weights"]),
        ("errors > 0 size<0.4k", ["wrong-weights"]),
        ("size>=514 warnings=0", ["no-spaces"]),
        ("rule:missing-bytes", ["dropped-bytes"]),
        ("base errors>", ["base"]),
        ("author:o'brien", []),
    ],
)
def test_the_filters_fields(demo_db, search, expected):
    found = demo_db.rows(f"SELECT model FROM models WHERE {' AND '.join(conditions_for(search))} ORDER BY model")
    assert [row["model"].removeprefix("example/") for row in found] == expected


@pytest.mark.parametrize("search", ["errors>many", "colour>1"])
def test_a_field_that_makes_no_sense_is_named(search):
    with pytest.raises(UsageError, match="is no number"):
        conditions_for(search)


@pytest.mark.slow
async def test_the_home_screen_sums_up_folds_warnings_and_quits(explore, demo_db):
    async with explore(demo_db) as user:
        assert "✗ 2 with errors ▲ 2 with warnings ✓ 3 with no faults found" in user.text and "q quit" in user.text
        counts = [sum(values(user.screen.table, name)) for name in ("errors", "warnings")]
        await user.press("f")
        assert user.screen.table.total < 7
        assert [sum(values(user.screen.table, name)) for name in ("errors", "warnings")] == counts
        user.send("q")
        await user.until(lambda: user.app.return_code == 0)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "spelling"), [("example/base", "▁the"), ("example/byte-level", "Ġthe")])
async def test_a_search_finds_a_spelling(explore, demo_db, model, spelling):
    async with explore(demo_db) as user:
        await user.open(model, "2")
        await user.search(spelling)
        assert b" the" in values(user.pane.table, "bytes")
