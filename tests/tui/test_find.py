"""Finding a token across models."""

from collections import Counter

import pytest

from tests.support.builders import word_level, write
from tests.tui.driver import AWKWARD_MODEL, values
from tests.tui.test_awkward_text import assert_whole
from vocabdb.store.search import families_query
from vocabdb_tui.text import condensed


def found(database, text, mode):
    query = families_query(text, mode)
    rows = database.rows(f"{query.select} ORDER BY {query.order}")
    assert database.rows(query.counting) == [{"total": len(rows)}]
    return rows


@pytest.mark.parametrize(
    ("text", "mode"),
    [("think", "substring"), ("s>", "substring"), (" ", "exact"), ("^ t.$|^<", "regex"), ("e2", "hex")],
)
def test_the_ids_of_each_family_are_those_of_its_members(demo_db, text, mode):
    bases = {row["model"]: row["base"] for row in demo_db.rows("FROM family_members")}
    hits = demo_db.find(text, mode).to_pylist()
    rows = found(demo_db, text, mode)
    counted = {(row["bytes"], each["family"], each["id"]): each["models"] for row in rows for each in row["ids"]}
    assert hits and counted == Counter((hit["bytes"], bases[hit["model"]], hit["id"]) for hit in hits)
    assert all(row["families"] == len({each["family"] for each in row["ids"]}) for row in rows)


def test_a_spelling_finds_its_text_and_a_czech_letter_is_no_spelling(demo_db):
    for spelling in ("Ġthe", "▁the"):
        assert [row["bytes"] for row in found(demo_db, spelling, "exact")] == [b" the"]
    assert found(demo_db, "\r", "exact") and not found(demo_db, "č", "exact")


async def test_a_token_is_found_from_any_screen_and_leads_to_its_model(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press(":", "ctrl+f")
        await user.type("<think")
        assert "'<think>' 1 base 512 (1 of 2)" in user.text and "Not in the families of byte-level" in user.text
        await user.press("enter", "enter", "enter")
        assert (user.screen.model, user.pane.table.current["id"]) == ("example/added-words", 512)
        await user.press("?", "ctrl+f")
        await user.type("he")
        assert values(user.screen.table, "bytes")[:2] == [b"he", b" he"] and b" the" in values(
            user.screen.table, "bytes"
        )
        await user.press("ctrl+t", "ctrl+t")
        await user.type("(")
        assert "missing )" in user.text
        await user.press("ctrl+t")
        assert "is not hex" in user.text
        await user.press("ctrl+u")
        await user.type("20")
        assert "base 35, 417" in user.screen.detail.plain
        await user.press("enter", "v")
        assert user.screen.table.total == 1


async def test_what_is_typed_and_found_stays_text(explore, varied_db):
    async with explore(varied_db) as user:
        await user.press("ctrl+f")
        for text in ("[/INST]", "\x1b[31m", "it's"):
            await user.press("ctrl+u")
            await user.paste(text)
            assert values(user.screen.table, "bytes") == [text.encode()]
            assert user.screen.table.current["ids"][0]["family"] == AWKWARD_MODEL
            assert_whole(user)


async def test_runs_of_spaces_that_do_not_fit_are_counted(explore, db, tmp_path):
    runs = [" " * 3, " " * 40, " " * 41, " " * 512]
    db.ingest(write(tmp_path / "runs", {"tokenizer.json": word_level([*runs, "<none>"])}))
    async with explore(db) as user:
        await user.press("enter", "2", "j")
        assert user.pane.detail.plain.startswith("'␣×40'") and "SPACE ×40" in user.pane.detail.plain
        for keys in ([], ["ctrl+f", "space"]):
            await user.press(*keys)
            assert all(shown in "".join(user.lines) for shown in ("'   '", "'␣×40'", "'␣×41'", "'␣×512'"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'        1'", "'(␣×8)1'"),
        (r"'\n\n\n\n  x'", r"'\n×4  x'"),
        (r"'\\n\n'", r"'\\n\n'"),
        ("ĊĠĠĠĠĠĠ", "ĊĠ×6"),
        ("10000000 aaaaaa", "10000000 aaaaaa"),
    ],
)
def test_only_long_runs_of_spaces_and_signs_are_condensed(text, expected):
    assert condensed(text) == expected
