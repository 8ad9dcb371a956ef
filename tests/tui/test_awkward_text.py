"""Strangers' text stays text."""

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.tui.driver import AWKWARD_MODEL, AWKWARD_TOKENS, WIDE, values
from vocabdb.text import visible
from vocabdb_tui.rows import literal
from vocabdb_tui.text import fitted, masked, steady


def assert_whole(user):
    for line in user.lines:
        assert visible(line) == line and cell_len(line) == user.app.size.width, line


async def test_tokens_show_as_themselves_or_escaped_and_break_no_row(explore, varied_db):
    async with explore(varied_db, size=WIDE) as user:
        await user.open(AWKWARD_MODEL, "2")
        assert f"vocabdb › {AWKWARD_MODEL}" in user.lines[0]
        rows = [line for line in user.lines if "  normal  " in line]
        assert len({cell_len(line[: line.index("  normal  ")]) for line in rows}) == 1
        for line, (token, shown) in zip(rows, AWKWARD_TOKENS.items(), strict=True):
            mark = '"' if token == "it's" else "'"
            assert mark + shown + mark in line and user.pane.detail.plain.startswith(mark + visible(token) + mark)
            assert_whole(user)
            await user.press("j")
        await user.press("g", "enter")
        assert "who has '[/INST]'" in user.lines[0]


async def test_pasted_control_characters_stay_out_of_the_terminal(explore, varied_db):
    async with explore(varied_db) as user:
        await user.open(AWKWARD_MODEL, "/")
        await user.paste("\x1b[31m")
        assert values(user.pane.table, "token") == ["\x1b[31m"]
        assert_whole(user)
        await user.press("enter", "v")
        assert user.screen.table.total == 1
        assert_whole(user)
        await user.press("escape", "p")
        await user.paste("[/INST]\x1b[2J\u202e\0")
        assert "[/INST]␛[2J" in user.text and AWKWARD_MODEL in user.text
        assert_whole(user)


async def test_a_name_stays_text_in_the_palette_dialogs_and_notices(explore, varied_db):
    async with explore(varied_db) as user:
        await user.press("ctrl+p")
        await user.type("o'brien")
        await user.until(lambda: f"Open {AWKWARD_MODEL}" in user.text)
        await user.press("enter")
        await user.until(lambda: getattr(user.screen, "model", None) == AWKWARD_MODEL)
        await user.press("5", "c")
        assert f"Check {AWKWARD_MODEL}" in user.text
        user.app.tell("[/oops]\x1b")
        await user.until(lambda: r"[/oops]\x1b" in user.text)


@given(st.text(), st.integers(1, 30))
def test_any_text_fills_its_cell_exactly(text, width):
    assert cell_len(fitted(steady(text), width)) == width
    assert len(masked(text)) == len(text)


@given(text=st.text())
def test_any_text_becomes_a_literal_that_is_safe_to_show(demo_db, text):
    assert visible(literal(text)) == literal(text)
    assert demo_db.rows(f"SELECT {literal(text)} AS text") == [{"text": text}]
