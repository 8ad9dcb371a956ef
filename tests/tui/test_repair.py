"""From a finding to its source, and to a repaired copy."""

import pytest

from tests.support.builders import column, contents_of, copy_example
from tests.tui.driver import values


async def test_a_finding_leads_to_a_repaired_copy(explore, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = copy_example("no-spaces", tmp_path / "model")
    before = contents_of(source)
    db.ingest(source)
    async with explore(db) as user:
        await user.press("enter", "5")
        await user.move_to(user.pane.table, "rule", "leading-space-mismatch")
        assert "' it' in tokenizer.model, 'it' in tokenizer.json" in user.text and '{"' not in user.text
        await user.press("o")
        assert "▶ normalizer Prepend" in user.text
        await user.press("escape", "f")
        assert "Which file were the weights trained with?" in user.text
        await user.press("enter")
        assert "follows tokenizer.model" in user.text and '"type": "Prepend"' in user.screen.body.plain
        await user.press("w", "escape")
        assert not (tmp_path / "model-fixed").exists()
        await user.press("w", "enter")
        assert "repaired and verified" in user.text
    assert [found.rule for found in db.check(tmp_path / "model-fixed") if found.severity == "error"] == []
    assert contents_of(source) == before


async def test_a_folder_that_is_in_use_is_refused_in_place(explore, db, tmp_path):
    source = copy_example("added-words", tmp_path / "model")
    before = contents_of(source)
    db.ingest(source)
    async with explore(db) as user:
        await user.press("enter", "5", "f", "w", "ctrl+u")
        await user.paste(str(source))
        await user.press("enter")
        assert not user.screen.result.is_written and "--into" in user.screen.state.content.plain
    assert contents_of(source) == before


@pytest.mark.slow
async def test_check_now_runs_what_check_runs(explore, demo_db):
    async with explore(demo_db) as user:
        for model in column(demo_db, "SELECT model FROM models"):
            await user.open(model, "5", "c", "enter")
            assert values(user.pane.table, "rule") == [found.rule for found in demo_db.check(model)]
            await user.press("escape", "escape", "escape")
