"""The list of models, and what works on every screen."""

import subprocess
import sys

import pytest

from tests.support.builders import copy_example
from tests.tui.driver import WIDE, values
from vocabdb.store.lock import writer_lock
from vocabdb_data import EXAMPLES


def names(user):
    return [name.removeprefix("example/") for name in values(user.screen.table, "model")]


async def test_the_list_is_filtered_as_one_types(explore, demo_db):
    async with explore(demo_db) as user:
        assert len(names(user)) == 7
        await user.type("/BYTE")
        assert names(user) == ["byte-level", "dropped-bytes"]
        await user.press("down", "enter")
        assert user.screen.table.has_focus and user.screen.table.cursor == 1
        await user.search("rule:leading")
        assert names(user) == ["no-spaces"]
        await user.search("it's %")
        assert "No model matches" in user.text
        await user.press("escape")
        assert len(names(user)) == 7 and "7 models" in user.text


async def test_sorting_by_key_and_by_mouse(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("s", "s", "s")
        assert "tokens↓" in user.text and names(user)[:2] == ["added-words", "no-spaces"]
        await user.press("S")
        assert names(user)[0] == "dropped-bytes"
        await user.click("✗  ▲")
        assert names(user)[:2] == ["no-spaces", "wrong-weights"]
        await user.click("wrong-weights", times=2)
        assert user.screen.model == "example/wrong-weights"
        await user.click("Bytes")
        assert user.screen.tabs.chosen == "bytes"
        await user.click("esc back")
        assert user.screen.table.current["model"] == "example/wrong-weights"


async def test_models_that_share_a_vocabulary_fold(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("f")
        assert "▸ example/byte-level +2" in user.text and sum(values(user.screen.table, "sharing")) == 7
        await user.move_to(user.screen.table, "model", "example/byte-level")
        await user.press("enter")
        assert names(user) == ["byte-level", "merges-as-pairs", "wrong-weights"]
        await user.press("escape")
        assert user.screen.table.current["model"] == "example/byte-level"
        await user.press("f")
        assert len(names(user)) == 7


async def test_a_wide_terminal_previews_the_findings(explore, demo_db):
    async with explore(demo_db, size=WIDE) as user:
        await user.move_to(user.screen.table, "model", "example/dropped-bytes")
        assert "Loses 150 characters: " in user.screen.preview.plain
        await user.press("k")
        assert "wrong-tokenizer" in user.screen.preview.plain
        await user.pilot.resize_terminal(80, 24)
        await user.settle()
        assert "wrong-tokenizer" not in user.text and "warnings" in user.text


async def test_help_and_footer_show_the_keys_that_apply(explore, demo_db):
    async with explore(demo_db) as user:
        assert "/ search" in user.lines[-1] and "esc" not in user.lines[-1]
        await user.press("?")
        assert "Fold the models" in user.screen.prose.plain
        await user.press("escape", "enter", "2")
        assert "f filter" in user.lines[-1] and "esc back" in user.lines[-1]
        await user.press("?")
        assert "The next filter" in user.screen.prose.plain and "Fold" not in user.screen.prose.plain
        user.send("ctrl+q")
        await user.until(lambda: user.app.return_code == 0)


async def test_keys_typed_ahead_reach_the_screen_that_they_are_meant_for(explore, demo_db):
    async with explore(demo_db) as user:
        await user.type(":select 42")
        assert user.screen.editor.text == "select 42"
        user.send("escape", *"/example/base", "enter", "enter", "2", "G", "k")
        await user.settle()
        assert (user.screen.model, user.pane.table.current["id"]) == ("example/base", 510)


async def test_the_theme_is_remembered(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("T")
    async with explore(demo_db) as user:
        assert not user.app.current_theme.dark


async def test_a_commit_by_another_process_appears(explore, db):
    db.ingest(EXAMPLES / "base")
    async with explore(db) as user:
        await user.press("enter", "6")
        db.ingest(EXAMPLES / "added-words", name="base")
        db.ingest(EXAMPLES / "byte-level")
        await user.until(lambda: user.pane.table.total == 2)
        await user.press("escape")
        await user.until(lambda: user.screen.table.total == 2)
        await user.press("enter")
        db.remove("base")
        await user.until(lambda: "no stored model is named base" in user.text)


async def test_an_empty_database_offers_the_demo(explore, db):
    async with explore(db) as user:
        assert "Load the demo" in user.text and "local Hub cache" in user.text
        await user.press("enter")
        await user.until(lambda: "7 models" in user.text and len(user.app.screen_stack) == 1)
        assert (user.app.addition.done, user.app.addition.total) == (7, 7)
        assert any("7 stored" in notice and "Hub is out of reach" in notice for notice in user.notices)
        await user.press("j")
        assert user.screen.table.current["model"] == "example/added-words"


async def test_an_empty_database_offers_the_hub_cache(explore, db, tmp_path, monkeypatch):
    repo = tmp_path / "cache" / "models--org--tiny"
    copy_example("byte-level", repo / "snapshots" / ("a" * 40))
    monkeypatch.setenv("HF_HUB_CACHE", str(repo.parent))
    async with explore(db) as user:
        await user.press("j", "enter")
        await user.until(lambda: len(user.app.screen_stack) == 1 and user.screen.table.total)
        assert names(user) == ["org/tiny"]


async def test_adding_shows_a_failure_and_then_stores_a_path(explore, db, tmp_path):
    async with explore(db) as user:
        await user.press("a")
        await user.paste(str(tmp_path / "[bold]absent"))
        await user.press("enter")
        await user.until(lambda: "1 failed" in user.text)
        assert "[bold]absent" in user.screen.report.plain
        await user.press("end", "ctrl+u")
        await user.paste(str(EXAMPLES / "base"))
        await user.press("tab")
        await user.type("mine")
        await user.press("enter")
        await user.until(lambda: len(user.app.screen_stack) == 1 and user.screen.table.total)
        assert names(user) == ["mine"]


async def test_an_ingest_carries_on_behind_a_closed_dialog(explore, db):
    db.ingest(EXAMPLES / "base")
    async with explore(db) as user:
        with writer_lock(db.path, "sync", 0, print):
            user.send("a", *str(EXAMPLES / "byte-level"), "enter")
            await user.until(lambda: "It carries on" in user.text)
            user.send("escape")
            await user.until(lambda: "a adding…" in user.lines[0])
        await user.until(lambda: "2 models" in user.text and "adding" not in user.lines[0])


async def test_a_damaged_store_is_a_message(explore, db):
    db.ingest(EXAMPLES / "base")
    for file in db.path.rglob("*.parquet"):
        file.write_bytes(b"spoilt")
    async with explore(db) as user:
        assert "vocabdb verify" in user.screen.table.problem


def test_the_first_screen_loads_no_heavy_library(demo_db, tmp_path):
    script = """
import asyncio, pathlib, sys, vocabdb, vocabdb_tui
async def main():
    app = vocabdb_tui.explorer_for(vocabdb.connect(sys.argv[1]), pathlib.Path(sys.argv[2]))
    async with app.run_test() as pilot:
        while not app.screen.table.total:
            await pilot.pause()
asyncio.run(main())
heavy = {"pyarrow", "numpy", "tokenizers", "sentencepiece", "huggingface_hub", "tree_sitter"}
print(*heavy & set(sys.modules))
"""
    command = [sys.executable, "-c", script, demo_db.path, tmp_path / "state.json"]
    assert subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout.split() == []


async def test_the_list_is_a_catalogue_by_family_and_an_empty_column_is_hidden(explore, demo_db):
    async with explore(demo_db, size=WIDE) as user:
        assert names(user)[:3] == ["base", "added-words", "byte-level"]
        members = demo_db.rows("SELECT model, base FROM family_members")
        shown = zip(*(values(user.screen.table, name) for name in ("model", "family")), strict=True)
        assert dict(shown) == {row["model"]: row["base"] for row in members}
        assert "model family tokens lost chars dropped errors warnings" in user.text
        assert "7 models in 4 families: 0 with harmful duplicates, 1 with lost text" in user.text
        assert "^f find d diff : SQL p play R releases t tree $ cost A audit" in user.text
        assert "lost chars" in user.text and "harmful dups" not in user.text and "downloads" not in user.text
        await user.search("family:byte-level")
        assert names(user) == ["byte-level", "merges-as-pairs", "wrong-weights"]


@pytest.mark.parametrize(("field", "view"), [("duplicates", "duplicates"), ("missing", "missing_bytes")])
async def test_duplicates_and_missing_bytes_are_filters(explore, demo_db, field, view):
    async with explore(demo_db) as user:
        await user.search(f"{field}>0")
        expected = {row["model"] for row in demo_db.rows(f"SELECT model FROM {view}")}
        assert set(values(user.screen.table, "model")) == expected and 0 < len(expected) < 7


async def test_q_goes_back_and_the_header_offers_the_keys_that_work(explore, demo_db):
    async with explore(demo_db) as user:
        home = user.screen
        await user.open("example/merges-as-pairs")
        header = " ".join(user.lines[:2])
        assert all(each in header for each in ("example/merges-as-pairs", "p play", "a add", "? help"))
        await user.press("p")
        assert "$ cost" not in user.text and "f1 help" in user.text.lower()
        await user.press("escape", "q")
        assert user.screen is home and "q quit" not in user.text
        await user.press("q")
        assert len(names(user)) == 7 and "q quit" in user.text and user.app.is_running
