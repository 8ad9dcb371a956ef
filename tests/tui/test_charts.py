"""The family tree, the chart of costs and the weights tab."""

from tests.measure.test_weights import ROWS, WORDS, model
from tests.tui.driver import values


async def test_the_family_tree_leads_to_a_diff_and_a_model(explore, demo_db):
    async with explore(demo_db) as user:
        await user.search("added-words")
        await user.press("t", "enter")
        assert user.screen.members.row_at(0)["model"] == "example/base" and "─ example/added-words +3" in user.text
        await user.move_to(user.screen.members, "model", "example/added-words")
        assert "adds 3 tokens to example/base: '<think>'" in user.text
        await user.press("d")
        assert (user.screen.diff.verdict, user.screen.diff.added) == ("extended", 3)
        await user.press("escape", "enter")
        assert user.screen.model == "example/added-words"


async def test_the_chart_is_what_cost_gives(explore, demo_db, tmp_path):
    models = ["example/base", "example/byte-level"]
    (tmp_path / "own.txt").write_text("the tokens read " * 20)
    async with explore(demo_db) as user:
        await user.mark(*models)
        await user.press("$")
        assert values(user.screen.table, "tokens") == [cost.tokens for cost in demo_db.cost(models=models)]
        await user.press("f")
        await user.paste(str(tmp_path / "own.txt"))
        await user.press("enter")
        cheap, dear = demo_db.cost(tmp_path / "own.txt", models=models)
        bars = [line.count("█") for line in user.lines if "example/" in line]
        assert bars[0] == bars[1] * cheap.tokens // dear.tokens


async def test_the_weights_tab_shows_the_band_where_the_fit_ends(explore, db, tmp_path):
    db.ingest(model(tmp_path / "shifted", [*WORDS[:1000], "new", *WORDS[1000:-1]]))
    async with explore(db) as user:
        await user.press("enter", "7")
        assert "have not been read" in user.text
        await user.press("w", "enter")
        shown = user.pane.verdict.plain
    bands = db.rows("FROM weight_bands ORDER BY first_id")
    assert {band["verdict"] for band in bands if band["first_id"] > 1000} == {"wrong"}
    assert {band["verdict"] for band in bands if band["last_id"] < 1000} - {"unknown"} == {"fits"}
    assert all(f"{band['first_id']:,}-{band['last_id']:,} {band['verdict']}" in shown for band in bands)
    async with explore(db) as user:
        await user.press("enter", "7")
        assert user.pane.verdict.plain == shown


async def test_a_suspect_leads_to_its_token(explore, db, tmp_path):
    rows = ROWS.copy()
    rows[[700, 900]] = 0
    db.ingest(model(tmp_path / "blank", rows=rows))
    async with explore(db) as user:
        await user.press("enter", "7", "w", "enter")
        assert sorted(values(user.pane.table, "id")) == [700, 900]
        suspect = user.pane.table.current["id"]
        await user.press("enter")
        assert (user.screen.tabs.chosen, user.pane.table.current["id"]) == ("tokens", suspect)


async def test_cost_takes_a_typed_text(explore, demo_db):
    async with explore(demo_db) as user:
        await user.mark(*(models := ["example/base", "example/dropped-bytes"]))
        await user.press("$", "e")
        await user.paste("the [b]tokens read")
        await user.press("enter")
        counts = dict(zip(values(user.screen.table, "model"), values(user.screen.table, "tokens"), strict=True))
        assert counts == {m: len(demo_db.encode(m, "the [b]tokens read", add_special_tokens=False)) for m in models}


async def test_weights_that_were_never_read_offer_no_sort_and_search_the_tokens(explore, demo_db):
    async with explore(demo_db) as user:
        await user.open("example/base", "7")
        assert "check weights" in user.text and "sort" not in user.text
        await user.press("slash")
        assert user.screen.tabs.chosen == "tokens"
