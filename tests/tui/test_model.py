"""The tabs of one model."""

import pytest

from tests.support.builders import example_json, write
from tests.support.templates import chat_model, chatml, with_tools
from tests.tui.driver import WIDE, values
from vocabdb_tui.screens.model.token_search import among


def ids(user):
    return values(user.pane.table, "id")


async def test_the_overview_draws_stages_roles_and_charts(explore, varied_db):
    async with explore(varied_db, size=WIDE) as user:
        await user.open("disputed")
        for phrase in ("╭normalizer", "ByteFallback", "≠ bos", "Token length", "Latin █"):
            assert phrase in user.text
        assert "≠ eos" not in user.text
        await user.press("v", "j", "enter")
        assert "FROM special_tokens" in user.screen.editor.text and user.screen.table.total > 0


def test_the_overview_agrees_with_the_views(varied_db):
    for model in (row["model"] for row in varied_db.rows("SELECT model FROM models")):
        overview = varied_db.overview(model)
        kinds = varied_db.rows("SELECT kind, count(*) AS tokens FROM tokens WHERE model = ? GROUP BY kind", [model])
        assert overview.kinds == {row["kind"]: row["tokens"] for row in kinds}
        assert overview.findings == varied_db.rows("SELECT severity, rule FROM findings WHERE model = ?", [model])
        assert (overview.merges or 0) == len(varied_db.sql("SELECT 1 FROM merges WHERE model = ?", [model]))


@pytest.mark.slow
async def test_tokens_are_searched_in_each_mode(explore, demo_db):
    def found(text, mode):
        return demo_db.tokens("example/base", text, mode)["id"].to_pylist()

    async with explore(demo_db) as user:
        await user.open("example/base")
        await user.search("it")
        assert ids(user) == found("it", "substring") and len(ids(user)) > 1
        await user.press("m")
        assert ids(user) == found("it", "exact")
        await user.press("m")
        await user.search("^ t.$")
        assert ids(user) == found("^ t.$", "regex") != []
        await user.search("(")
        assert "missing )" in user.text and user.pane.table.total is None
        await user.press("m")
        assert "is not hex" in user.text
        await user.search("20")
        assert ids(user) == [35, 417]
        await user.press("/", "ctrl+t")
        await user.type("7, 100 - 102 510-")
        assert ids(user) == [7, 100, 101, 102, 510, 511]
        await user.type("x")
        assert "is no id" in user.text
        await user.press("escape")
        assert user.pane.table.total == 512


@pytest.mark.slow
async def test_each_filter_narrows_the_tokens(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/added-words", "2", "f")
        assert user.pane.table.total == 95 and "35 417 <0x20> ▁ fallback" in user.text
        await user.press("f")
        assert ids(user) == [0, 1, 2]
        await user.press("f")
        assert ids(user)[-3:] == [512, 513, 514]
        await user.press("f")
        assert values(user.pane.table, "bytes") == [bytes([byte]) for byte in range(128, 256)]
        await user.press("escape")
        assert user.pane.table.total == 515


async def test_unreachable_tokens_are_found_on_demand(explore, varied_db, tmp_path, monkeypatch):
    (tmp_path / "stranded").mkdir()  # a folder of the model's name must not be checked in its place
    monkeypatch.chdir(tmp_path)
    async with explore(varied_db) as user:
        await user.open("stranded", "2", "F")
        assert "zqzq" in values(user.pane.table, "token") and user.pane.table.total < 10
        await user.press("G")
        assert "The merges stop short" in user.pane.detail.plain


async def test_scrolling_pages_through_to_the_last_token(explore, varied_db):
    async with explore(varied_db) as user:
        await user.open("numbers", "2", "G")
        table = user.pane.table
        assert table.current["id"] == 3000 and "'word2999'" in user.text
        await user.press("pageup", "k")
        assert f"'word{table.cursor}'" in user.text and table.cursor < 2990
        table.scroll_to(y=1395, animate=False)
        await user.settle()
        assert "'word1399'" in user.text and "'word1400'" in user.text
        await user.press("S", "y")
        assert user.app.clipboard.startswith("3000\t<none>")


async def test_the_detail_of_a_token(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "2", "m", "m", "m")
        await user.search("20")
        for phrase in ("<0x20>", "U+0020 SPACE", "417 ▁ (normal)", "In 6 other models", "example/byte-level"):
            assert phrase in user.pane.detail.plain
        await user.press("enter")
        await user.search("added-words")
        await user.press("j", "enter")
        assert (user.screen.model, user.pane.table.current["id"]) == ("example/added-words", 417)


@pytest.mark.parametrize("model", ["disputed", "revised", "scores", "ranks"])
def test_a_merge_tree_ends_in_its_token(varied_db, model):
    """From a merge list, from SentencePiece's scores, and from a rank file."""
    query = "FROM tokens WHERE model = ? AND kind = 'normal' ORDER BY length(text) DESC, id LIMIT 1"
    [token] = varied_db.rows(query, [model])
    tree = varied_db.merge_tree(model, token["id"])
    leaves = [piece.strip("'") for _, piece, label in tree.lines if not label]
    assert sum(not branch for branch, _, _ in tree.lines) == 1 and len(leaves) > 2
    assert leaves == list(token["text"])


def test_a_list_of_ids_selects_just_those(demo_db):
    for wanted in ([], [4], list(range(5, 40)), list(range(0, 90, 3))):
        rows = demo_db.rows(f"SELECT id FROM range(100) AS t(id) WHERE {among(wanted)} ORDER BY id")
        assert [row["id"] for row in rows] == wanted


async def test_the_byte_map_reads_without_colour(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "3")
        assert "95 duplicated" in user.text and "161 fallback only" in user.text
        assert "00~" in user.text and " A= B= " in user.text and "FF~" in user.text
        await user.press("j", "j", "l", "h", "enter")
        assert ids(user) == [35, 417]
        await user.press("escape")
        await user.click("A=")
        assert "0x41 'A' duplicated" in user.text
        await user.press("escape")
        await user.open("example/dropped-bytes", "5", "enter")
        assert "13 harmless ✗ 147 lost" in user.text and "00✗" in user.text and " A· B· " in user.text
        assert "loses it silently" in user.text
        await user.press("n")
        assert "present" in user.pane.detail.shown.plain


async def test_normalizer_rules_are_searched(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "4")
        await user.search("zzz")
        assert "No rule matches" in user.text
        await user.search("u+2581")
        assert values(user.pane.table, "source") == [" ", r"\A"]
        await user.press("enter")
        assert "LOWER ONE EIGHTH BLOCK" in user.text


async def test_a_finding_is_explained_and_leads_to_who_else_has_it(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "enter")
        await user.move_to(user.pane.table, "rule", "duplicate-bytes")
        await user.press("e")
        assert "vocabdb check MODEL --select duplicate-bytes" in user.screen.prose.plain
        await user.press("escape", "w")
        assert values(user.screen.table, "model") == [
            "example/added-words",
            "example/base",
            "example/no-spaces",
        ]
        await user.press("enter")
        assert (user.screen.model, user.screen.tabs.chosen) == ("example/added-words", "findings")


async def test_a_bad_check_is_a_message(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "5", "c")
        await user.type("absent.pth")
        await user.press("enter")
        assert "absent.pth" in user.pane.table.problem
        await user.press("escape")
        assert "duplicate-bytes" in values(user.pane.table, "rule")


async def test_history_leads_to_the_diff_of_two_revisions(explore, varied_db):
    async with explore(varied_db) as user:
        await user.open("revised", "6")
        assert values(user.pane.table, "verdict") == ["extended", None]
        await user.press("enter", "enter")
        assert user.screen.diff.verdict == "extended" and "+ 384 '<new>'" in user.text
        await user.press("escape", "escape", "d")
        assert user.notices == ["Mark one model or revision with space, then press d on another."]
        await user.press("space", "j", "d")
        assert user.screen.diff.verdict == "reduced"


@pytest.mark.slow
async def test_each_tab_opens_as_the_sql_behind_it(explore, demo_db):
    async with explore(demo_db) as user:
        await user.search("base")
        await user.press("v")
        assert user.screen.table.total == 1
        await user.press("escape", "enter", "2", "f")
        for tab, total in {"2": 95, "3": 256, "4": 2, "5": 4, "6": 1}.items():
            await user.press(tab, "v")
            assert user.screen.table.total == total, user.screen.editor.text
            await user.press("escape")


async def test_a_commit_while_rows_load_keeps_the_row_that_was_asked_for(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "2")
        table = user.pane.table
        table.show(table.source, cursor=300)
        user.screen.note_commit()
        await user.settle()
        assert table.current["id"] == 300


async def test_the_template_tab_has_a_grid_a_rendering_and_the_tag_to_blame(explore, db, tmp_path):
    marked = with_tools("{% generation %}{{ '' + m.content }}{% endgeneration %}", tools="[bold]\x1b[2J{{ tools }}")
    db.ingest(
        write(tmp_path / "chat", chat_model(marked)), write(tmp_path / "plain", {"tokenizer.json": example_json()})
    )
    async with explore(db, size=WIDE) as user:
        await user.open("chat")
        await user.press("8")
        assert values(user.pane.table, "name")[:2] == ["a question", "an answer"]
        await user.press("n")
        assert (user.pane.table.current["name"], user.pane.table.current["mask"]) == ("an answer", False)
        for phrase in (
            "puts a question into the assistant mask",
            "in the loss mask",
            "Teal, I think",
            r"[bold]\x1b[2J",
        ):
            assert phrase in user.text
        await user.press("escape")
        await user.open("plain")
        await user.press("8")
        assert "This model has no chat template." in user.text


async def test_t_goes_to_the_next_template_where_there_is_one(explore, db, tmp_path):
    templates = [{"name": "default", "template": chatml()}, {"name": "other", "template": chatml(before="Hm")}]
    db.ingest(write(tmp_path / "chat", chat_model(templates)))
    async with explore(db) as user:
        await user.press("enter", "8", "t")
        assert user.screen.model == "chat" and "other" in user.text
