"""`vocabdb tui TARGET`, with models that are stored and models that are not."""

import pytest

from tests.support.builders import column, contents_of, copy_example
from tests.tui.driver import values
from vocabdb.errors import TargetError
from vocabdb_data import EXAMPLES
from vocabdb_tui.messages import OpenDiff, OpenModel, Side
from vocabdb_tui.opening import TEMPORARY, opening_for


def test_stored_targets_need_no_copy(varied_db):
    old, new = (entry.revision for entry in reversed(varied_db.log("revised")))
    requests = {
        ("ranks",): OpenModel("ranks"),
        (f"revised@{old[:6]}",): OpenModel("revised", tab="history"),
        (f"revised@{old}", f"revised@{new}"): OpenDiff(Side("revised", old), Side("revised")),
    }
    for targets, request in requests.items():
        with opening_for(varied_db, targets) as (shown, opening):
            assert shown is varied_db and opening.request == request and not opening.is_temporary


def test_a_slip_gets_a_suggestion(varied_db):
    with pytest.raises(TargetError, match="revised"), opening_for(varied_db, ["revisd"]):
        pass


async def test_a_folder_is_opened_beside_the_stored_models_and_not_kept(explore, db, tmp_path, monkeypatch):
    db.ingest(EXAMPLES / "base", name="mine")
    before = contents_of(db.path / "data"), sorted(db.path.iterdir()), db.generation
    monkeypatch.chdir(tmp_path)
    copy_example("added-words", tmp_path / "tuned")
    with opening_for(db, ["mine", "tuned"]) as (shown, opening):
        async with explore(shown, opening=opening) as user:
            assert (user.screen.diff.verdict, user.notices) == ("extended", [TEMPORARY])
            await user.press("enter")
            await user.move_to(user.screen.kinds, "name", "added")
            await user.press("enter", "enter")
            assert (user.screen.model, user.pane.table.current["id"]) == ("./tuned", 512)
            await user.press("a", "enter")
            assert values(user.screen.table, "model") == ["./tuned"]
    assert (contents_of(db.path / "data"), sorted(db.path.iterdir()), db.generation) == before


def test_two_files_of_a_folder_differ_as_in_diff_and_no_database_is_made(db):
    files = [str(EXAMPLES / "no-spaces" / name) for name in ("tokenizer.model", "tokenizer.json")]
    with opening_for(db, files) as (shown, opening):
        opened = shown.diff(opening.request.a.target(shown), opening.request.b.target(shown))
    expected = db.diff(*files)
    assert (opened.verdict, opened.tokens, opened.roles) == (expected.verdict, expected.tokens, expected.roles)
    assert not db.path.exists() and not shown.path.exists()


def test_a_model_of_the_hub_is_opened_and_not_kept(hub, hub_db):
    hub.push("org/m", {"tokenizer.json": (EXAMPLES / "byte-level" / "tokenizer.json").read_bytes()})
    with opening_for(hub_db, ["org/m"]) as (shown, opening):
        assert opening.request == OpenModel("org/m") and column(shown, "SELECT vocab_size FROM models") == [384]
    assert column(hub_db, "SELECT model FROM models") == []


def test_three_targets_are_refused(cli, demo_db):
    ran = cli("tui", "a", "b", "c", db=demo_db)
    assert ran.code == 2 and "name one model to open, or two to compare" in ran.err
