"""The diff, the playground and the reports of runs."""

import pytest

from tests.support.builders import example_files, example_json, with_added
from tests.tui.driver import values
from vocabdb.compare.wording import sections_of
from vocabdb_tui.screens.diff.queries import section_query
from vocabdb_tui.side import Side

pytestmark = pytest.mark.slow


async def test_two_marks_give_a_verdict_and_each_kind_of_change(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("d")
        assert user.notices == ["Mark one model or revision with space, then press d on another."]
        await user.press("j", "space", "k", "space")
        assert "2 marked" in user.text and "● example/base" in user.text
        await user.press("d")
        assert "extended example/base → example/added-words" in user.text
        await user.press("enter")
        await user.search("/think")
        await user.press("enter")
        assert (user.screen.model, user.pane.table.current["id"]) == ("example/added-words", 513)
        await user.press("escape", "escape", "escape", "x")
        assert user.screen.diff.verdict == "reduced"
        await user.move_to(user.screen.kinds, "name", "findings")
        assert "added-beyond-sentencepiece" in user.screen.detail.plain
        await user.press("escape", "u")
        assert user.app.marks == []


def test_the_sql_behind_each_kind_of_change_finds_it(demo_db):
    seen = set()
    for a, b in (("base", "no-spaces"), ("base", "byte-level")):
        sides = Side(f"example/{a}"), Side(f"example/{b}")
        for section in sections_of(demo_db.diff(*map(str, sides))):
            if query := section_query(section.name, *sides):
                assert demo_db.rows(query), query
                seen.add(section.name)
    assert seen >= {"moved", "added", "removed", "relabelled", "merges", "pipeline", "roles", "findings"}


def test_the_sql_behind_relabelled_ids_leaves_out_ordinary_tokens(demo_db):
    sides = Side("example/base"), Side("example/byte-level")
    listed = [change.id_a for change in demo_db.diff(*map(str, sides)).tokens if change.change == "relabelled"]
    assert [row["id"] for row in demo_db.rows(section_query("relabelled", *sides))] == listed


async def test_the_playground_splits_as_one_types(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("j", "p")
        panels = user.screen.panels
        assert list(panels) == ["example/base", "example/byte-level", "example/dropped-bytes"]
        await user.type("is it é?")
        for model, panel in panels.items():
            assert panel.encoding.ids == demo_db.encode(model, "is it é?", add_special_tokens=False)
        assert "≠ decodes as 'is it ?'" in user.text
        assert "│␣it│" in user.text and " 286 " in user.text
        await user.press("ctrl+s", "ctrl+t")
        assert panels["example/base"].encoding.tokens[0] == "<s>" and " 286 " not in user.text
        for name in ("dropped", "no-spaces"):
            await user.press("ctrl+o")
            await user.type(name)
            await user.press("enter")
        assert list(panels) == ["example/base", "example/byte-level", "example/no-spaces"]
        await user.press("escape", "p")
        assert user.screen.editor.text == "is it é?"


async def test_a_model_that_cannot_encode_says_why(explore, varied_db):
    async with explore(varied_db) as user:
        await user.search("ranks")
        await user.press("p")
        assert "ranks cannot be encoded exactly" in user.text
        assert sum(panel.encoding is not None for panel in user.screen.panels.values()) == 2


async def test_the_morning_report(explore, hub, hub_db):
    hub.push("org/edited", example_files("base"))
    hub_db.sync()
    async with explore(hub_db) as user:
        await user.press("r")
        assert values(user.screen.items, "example") == ["org/edited"]
        await user.press("enter", "v")
        assert values(user.screen.table, "2") == [["org/edited"]]
        await user.press("escape", "escape")
        hub.push("org/edited", {"tokenizer.json": with_added(example_json("base"), "<x>")})
        hub.push("org/faulty", example_files("no-spaces"))
        hub.push("org/cut", {"tokenizer.json": example_files("base")["tokenizer.json"][:999]})
        hub_db.sync()
        await user.until(lambda: "Run 2: sync" in user.text)
        await user.press("enter")
        for part, column, value in (
            ("1", "verdict", "extended"),
            ("2", "rule", "leading-space-mismatch"),
            ("3", "reason", "cut-off"),
        ):
            await user.press(part)
            assert value in values(user.screen.items, column)
            await user.press("v")
            assert user.screen.table.total > 0
            await user.press("escape")
        await user.press("1", "enter")
        assert (user.screen.model, user.pane.table.total) == ("org/edited", 2)
