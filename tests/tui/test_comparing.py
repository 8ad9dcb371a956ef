"""The diff, and the reports of runs."""

from tests.support.builders import example_files, example_json, with_added, write
from tests.tui.driver import values
from vocabdb.compare.wording import sections_of
from vocabdb_tui.messages import OpenDiff, Side
from vocabdb_tui.screens.diff.details import section_query


async def test_two_marks_give_a_verdict_and_each_kind_of_change(explore, demo_db):
    async with explore(demo_db) as user:
        await user.mark("example/base", "example/added-words")
        assert "2 marked" in user.text and "● example/base" in user.text
        await user.press("d")
        assert "extended a example/base → b example/added-words" in user.text
        await user.press("enter", "enter")
        await user.search("/think")
        await user.press("enter")
        assert (user.screen.model, user.pane.table.current["id"]) == ("example/added-words", 513)
        await user.press("escape", "escape", "escape", "x")
        assert user.screen.diff.verdict == "reduced"
        await user.move_to(user.screen.kinds, "name", "findings")
        assert "added-beyond-sentencepiece" in user.screen.detail.plain
        await user.press("escape", "escape", "u")
        assert user.app.marks == []


async def test_d_asks_for_the_sides_that_are_not_marked(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("d")
        assert "Diff example/base with" in user.text
        await user.type("added")
        await user.press("enter")
        assert (user.screen.a, user.screen.b) == (Side("example/base"), Side("example/added-words"))
        await user.press("escape", "R", "d")
        for name in ("dropped", "no-spaces"):
            await user.type(name)
            await user.press("enter")
        assert (user.screen.a, user.screen.b) == (Side("example/dropped-bytes"), Side("example/no-spaces"))


async def test_a_diff_opens_on_its_summary(explore, corpus_db):
    async with explore(corpus_db) as user:
        user.app.open(OpenDiff(Side("llama2"), Side("llama3")))
        await user.settle()
        latin = next(line for line in user.lines if "Latin" in line)
        assert latin.split()[2:] == ["3,551", "22,319", "74,688"]
        assert [latin.count(sign) for sign in "-█+"] == [1, 6, 21]
        assert "pre-tokenizer none Split, ByteLevel" in user.text
        assert "special tokens 3, bos '<s>', eos '</s>' 256, bos '<|begin_of_text|>'" in user.text
        await user.press("enter")
        assert values(user.screen.kinds, "name")[:2] == ["pipeline", "roles"]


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
    (section,) = (each for each in sections_of(demo_db.diff(*map(str, sides))) if each.name == "relabelled")
    listed = [change.id_a for change in section.items]
    assert [row["id_a"] for row in demo_db.rows(section_query("relabelled", *sides))] == listed


async def test_the_bars_show_where_ids_were_put_in(explore, corpus_db):
    async with explore(corpus_db) as user:
        await user.mark("mistral-v1", "mistral-v3")
        await user.press("d", "enter")
        assert "768 inserted at ids 3-770" in user.text and "» 31,997 moved + 768 added" in user.text
        assert values(user.screen.kinds, "name") == ["shifts", "moved", "added", "behaviour", "witnesses"]
        assert "is id 31999 in a, 32767 in b" in user.screen.detail.plain
        await user.press("enter", "enter")
        assert user.screen.kinds.current["name"] == "moved" and user.screen.changes.total == 31_997
        await user.press("escape", "G", "up")
        assert "a ␣The│␣quick" in user.text and "415 2936" in user.text and "1183 3704" in user.text


async def test_a_template_is_shown_as_its_rendered_change(explore, db, tmp_path):
    for name, mark in (("old", ":"), ("new", " says")):
        template = "{% for m in messages %}{{ m.role }}" + mark + " {{ m.content }}\n{% endfor %}"
        db.ingest(write(tmp_path / name, {"tokenizer.json": example_json(), "chat_template.jinja": template}))
    async with explore(db) as user:
        await user.mark("old", "new")
        await user.press("d", "2")
        await user.move_to(user.screen.kinds, "name", "chat_templates")
        assert "user says" in user.screen.detail.plain.partition("In the template")[0]
        await user.press("enter", "enter")
        assert user.screen.panels["new"].encoding.text.startswith("user says Name a colour")


async def test_the_morning_report(explore, hub, hub_db):
    hub.push("org/edited", example_files("base"))
    hub_db.sync()
    async with explore(hub_db) as user:
        await user.press("r")
        assert values(user.screen.items, "model") == ["org/edited"]
        await user.press("enter", "v")
        assert values(user.screen.table, "1") == ["org/edited"]
        await user.press("escape", "escape")
        hub.push("org/edited", {"tokenizer.json": with_added(example_json("base"), "<x>")})
        hub.push("org/faulty", example_files("no-spaces"))
        hub.push("org/cut", {"tokenizer.json": example_files("base")["tokenizer.json"][:999]})
        hub_db.sync()
        await user.until(lambda: "Run 2: sync" in user.text)
        await user.press("enter")
        for part, column, value in (
            ("2", "verdict", "extended"),
            ("3", "errors", "files-disagree, leading-space-mismatch"),
            ("4", "reason", "cut-off"),
        ):
            await user.press(part)
            assert value in values(user.screen.items, column)
            await user.press("v")
            assert user.screen.table.total > 0
            await user.press("escape")
        await user.press("2", "enter")
        assert (user.screen.model, user.pane.table.total) == ("org/edited", 2)


async def test_renamed_ids_are_not_drawn_as_added(explore, db, tmp_path):
    for name in ("x", "y"):
        db.ingest(write(tmp_path / name, {"tokenizer.json": with_added(example_json(), f"<{name}>", special=True)}))
    async with explore(db) as user:
        await user.press("space", "j", "d")
        assert "its own markers '<x>' '<y>'" in user.text and "None was added or removed" in user.text
        await user.press("2")
        assert "0 added" in user.text and "~ 1 relabelled" in user.text and "added at" not in user.text


async def test_a_model_whose_repo_broke_is_not_counted_as_sound(explore, hub, hub_db):
    hub.push("org/m", {"tokenizer.json": example_json()})
    hub_db.sync()
    hub.push("org/m", {"tokenizer.json": "{"})
    hub_db.sync()
    async with explore(hub_db) as user:
        await user.until(lambda: "1 with errors" in user.text)
        assert "org/m (repo broken)" in user.text
