"""Each reported fault is found by keys alone: in the examples, and in the real files if they are here."""

import pytest

from tests.tui.driver import values


@pytest.fixture(params=["examples", "corpus"])
def either(request):
    """The database, and a function that picks what goes with it."""
    is_real = request.param == "corpus"
    database = request.getfixturevalue("corpus_db" if is_real else "demo_db")
    return database, lambda example, real: real if is_real else example


async def go_to_finding(user, model, rule):
    await user.open(model, "5")
    await user.move_to(user.pane.table, "rule", rule)


@pytest.mark.slow
async def test_a_file_needs_a_newer_library(explore, either):
    database, pick = either
    async with explore(database) as user:
        await go_to_finding(user, pick("example/merges-as-pairs", "olmo-fixture-new"), "needs-newer-library")
        assert "tokenizers>=0.20.0" in user.text
        await user.press("c", "tab")
        await user.type("tokenizers==0.19.1")
        await user.press("enter")
        assert "✗ error needs-newer-library" in user.text and "ModelWrapper" in user.pane.detail.plain
        await user.press("enter")
        assert user.pane.sections["files"].has_class("-evidence") and "tokenizer.json" in user.text
        await user.press("escape", "escape", "escape", "space")
        await user.search(pick("byte-level", "olmo-fixture-old"))
        await user.press("d")
        assert user.screen.diff.verdict == "same"


@pytest.mark.slow
async def test_byte_fallback_gives_bytes_two_ids(explore, either):
    database, pick = either
    async with explore(database) as user:
        await go_to_finding(user, pick("example/base", "gemma"), "duplicate-bytes")
        assert pick("95", "125") in user.pane.table.current["message"] and "byte fallback" in user.text
        await user.press("enter", "m", "m", "m")
        assert user.pane.table.total == pick(95, 125)
        await user.search(pick("20", "0a"))
        assert values(user.pane.table, "ids") == [pick([35, 417], [108, 227])]


@pytest.mark.slow
async def test_added_tokens_lie_past_the_last_piece(explore, either):
    database, pick = either
    async with explore(database) as user:
        await go_to_finding(user, pick("example/added-words", "ft-llama-01"), "added-beyond-sentencepiece")
        assert "piece id is out of range" in user.pane.detail.plain
        await user.press("enter")
        assert (user.pane.table.current["id"], user.pane.table.current["kind"]) == (pick(512, 32002), "added")
        await user.press("escape")
        assert user.pane.table.current["rule"] == "added-beyond-sentencepiece"


@pytest.mark.slow
async def test_two_files_disagree_on_spaces_and_ids(explore, either):
    database, pick = either
    async with explore(database) as user:
        await go_to_finding(user, pick("example/no-spaces", "ft-yi-01"), "leading-space-mismatch")
        await user.press("enter")
        assert (user.pane.table.current["id"], user.pane.table.current["bytes"]) == (pick(348, 648), b" it")
        await user.press("escape")
        await user.move_to(user.pane.table, "rule", "files-disagree")
        await user.press("enter", "enter")
        assert "relabelled" not in values(user.screen.kinds, "name")
        await user.move_to(user.screen.kinds, "name", "moved")
        assert [change.id_b for change in values(user.screen.changes, "item")] == [1, 2]
        await user.press("enter", "v")
        assert values(user.screen.table, "1")[:2] == [1, 2]


@pytest.mark.slow
async def test_the_tokenizer_does_not_fit_the_weights(explore, either, request):
    database, pick = either
    async with explore(database) as user:
        await user.open(pick("example/byte-level", "rwkv-20b"), "5", "c")
        if pick(False, True):
            await user.type(str(request.getfixturevalue("corpus").parent / "weights/checkpoint-65536-rows.pth"))
        else:
            await user.type("65,536")
        await user.press("enter")
        assert "✗ error wrong-tokenizer" in user.text and "65,536 rows" in user.text
        await user.press("enter")
        assert pick("RWKV World", "rwkv-world") in user.text and "what fits 65,536 rows" in user.text
