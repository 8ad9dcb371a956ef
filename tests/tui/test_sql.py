"""The SQL screen."""

import csv
import json
import threading

import pyarrow.parquet
import pytest

from tests.tui.driver import values
from vocabdb import VocabdbError
from vocabdb.state import State
from vocabdb_tui.screens.sql.completion import Names, completions
from vocabdb_tui.screens.sql.export import export
from vocabdb_tui.screens.sql.results import parameters_of

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"
COLUMNS = {"tokens": ["model", "id", "token", "kind"], "models": ["model", "format"], "merges": ["rank"]}
NAMES = Names(COLUMNS, ["upper("], ["org/base", "o'brien"])


async def choose(user, label):
    tree = user.screen.library
    line = next(n for n in range(tree.last_line + 1) if tree.get_node_at_line(n).label.plain.startswith(label))
    steps = line - tree.cursor_line
    await user.type("j" * steps + "k" * -steps)


async def test_a_query_is_completed_highlighted_run_sorted_and_copied(explore, demo_db):
    async with explore(demo_db) as user:
        await user.type(":from m")
        assert user.screen.editor.offers == ["merges", "missing_bytes", "missing_characters", "models"]
        await user.press("ctrl+n", "ctrl+n", "ctrl+n", "tab")
        await user.type(" select model, vocab_s")
        await user.press("tab")
        await user.type("; -- all")
        editor = user.screen.editor
        assert editor.text == "from models select model, vocab_size; -- all"
        assert (12, 18, "keyword") in editor._highlights[0]
        await user.press("ctrl+j", "ctrl+r", "l", "s")
        assert values(user.screen.table, "2") == [346, 384, 384, 384, 512, 514, 515] and "7 rows" in user.text
        await user.press("Y")
        assert user.app.clipboard.startswith("model\tvocab_size\nexample/dropped-bytes\t346\n")
        await user.press("enter")
        assert "vocab_size 346" in user.text
        await user.press("escape", "o")
        assert user.screen.model == "example/dropped-bytes"


async def test_tab_stays_in_the_editor_and_v_offers_nothing(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("v")
        editor, query = user.screen.editor, user.screen.editor.text
        assert editor.has_focus and editor.offers == []
        await user.press("tab")
        assert editor.text == query
        editor.replace_all("select m.zzz")
        await user.press("tab", "p", "r")
        assert editor.has_focus and editor.text == "select m.zzzpr"


async def test_results_are_a_sheet(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press(":", "ctrl+b")
        assert "Saved queries" not in user.text
        await user.run_sql("SELECT model, message, hurts, severity FROM findings ORDER BY model")
        await user.press("ctrl+r", "l", "l", "l")
        table = user.screen.table
        assert table.column == 3 and table.scroll_offset.x > 0
        assert any("example/added-words" in line and "warning" in line for line in user.lines)
        await user.press("f")
        counts = demo_db.rows("SELECT severity, count(*) AS n FROM findings GROUP BY ALL")
        assert all(f"{row['severity']} {row['n']} " in user.text for row in counts)
        await user.press("escape")
        await user.search("dropped-bytes")
        assert values(table, "1") == ["example/dropped-bytes"]
        await user.run_sql("SELECT model, message, hurts FROM findings")
        assert (table.column, table.scroll_offset.x, table.total) == (0, 0, sum(row["n"] for row in counts))


async def test_a_bad_query_is_a_message_in_place(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press(":")
        for query, message in {
            "": "the query is empty",
            "SELEC 1": "syntax error",
            "FROM modles": "Did you mean models",
            "DROP VIEW models": "only a single SELECT",
            "SELECT error('[/bold]' || chr(27))": r"[/bold]\x1b",
        }.items():
            await user.run_sql(query)
            assert message in user.text
        await user.run_sql("SELECT 1 AS a, NULL AS a")
        assert "1 NULL" in user.text
        assert {"SELECT 1 AS a, NULL AS a", "SELEC 1", "FROM modles"} <= {*user.app.state.history}


async def test_escape_and_quitting_both_stop_a_running_query(explore, demo_db):
    def is_running():
        return any("_settle" in thread.name for thread in threading.enumerate())

    async with explore(demo_db) as user:
        await user.type(f":{ENDLESS}")
        user.send("ctrl+j")
        await user.until(lambda: "Running" in user.text and is_running())
        await user.press("escape")
        assert "The query was cancelled" in user.text
        await user.until(lambda: not is_running())
        user.send("ctrl+j")
        await user.until(lambda: "Running" in user.text and is_running())
    for thread in threading.enumerate():
        if "_settle" in thread.name:
            thread.join(120)
    assert not is_running()


async def test_a_cut_result_says_so_and_is_exported_whole(explore, demo_db, tmp_path, monkeypatch):
    monkeypatch.setattr("vocabdb_tui.screens.sql.results.MOST_ROWS", 10)
    monkeypatch.chdir(tmp_path)
    async with explore(demo_db) as user:
        await user.press(":")
        await user.run_sql("FROM range(25)")
        assert user.screen.table.total == 10 and "cut here" in user.text
        await user.press("ctrl+o", "enter")
        assert "Wrote 25 rows" in user.text
        await user.press("ctrl+o", "enter")
        assert "result.csv exists" in user.text
    assert (tmp_path / "result.csv").read_text().split() == ["range", *map(str, range(25))]


async def test_the_tree_runs_views_and_saved_queries(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press(":", "ctrl+l")
        await choose(user, "checks")
        await user.press("enter", "space")
        assert user.screen.table.total == 7
        await choose(user, "rules_version")
        assert "Rises when a release" in user.text
        await choose(user, "Saved")
        await user.press("enter")
        await choose(user, "who-else")
        await user.press("enter")
        await user.type("wrong-tokenizer")
        await user.press("enter")
        assert values(user.screen.table, "1") == ["example/wrong-weights"]


@pytest.mark.slow
async def test_history_and_own_queries_outlast_the_app(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press(":")
        await user.run_sql("SELECT 1")
        await user.run_sql("SELECT 2")
        await user.press("ctrl+s")
        await user.type("[two]")
        await user.press("enter")
    async with explore(demo_db) as user:
        await user.press(":", "ctrl+up", "ctrl+up")
        assert user.screen.editor.text == "SELECT 1"
        await user.press("ctrl+l")
        await choose(user, "Saved")
        await user.press("enter")
        await choose(user, "[two]")
        await user.press("enter")
        assert values(user.screen.table, "1") == [2]
        await user.press("delete")
        assert user.app.state.saved == {}


@pytest.mark.parametrize("content", ["", "[1]", "{", '{"history": 3, "saved": {"a": 1}, "theme": []}'])
def test_a_spoilt_state_file_is_ignored(tmp_path, content):
    (tmp_path / "state.json").write_text(content)
    state = State(tmp_path / "state.json")
    state.remember_query("SELECT 1")
    assert (state.history, state.saved, state.theme) == (["SELECT 1"], {}, "")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select * from |", ["tokens", "models", "merges"]),
        ("select k| from tokens", ["kind"]),
        ("select k| from models", []),
        ("select m.| from tokens t join models as m using (model)", ["model", "format"]),
        ("SELECT id FROM tokens WH|", ["WHERE"]),
        ("from tokens where token = 'k|", []),
        ("from tokens -- k|", []),
        ("select m.mod|", ["model"]),
        ("select upp| from tokens", ["upper("]),
        ("from tokens where model = 'bas|", ["org/base'"]),
        ("from diff('org/base', 'o|')", ["org/base", "o''brien"]),
        ("select k|ind from tokens", []),
    ],
)
def test_completions(query, expected):
    assert completions(query.replace("|", ""), query.index("|"), NAMES)[1] == expected


def test_parameters_are_not_sought_in_strings_or_comments():
    assert parameters_of("SELECT $a, '$b', $$ $c $$, $a -- $d\n, $e /* $f */") == ["a", "e"]


def test_exports_keep_values_and_guard_formulas(demo_db, tmp_path):
    query = "SELECT '=1+1' AS \"@a\", -2 AS b, from_hex('ff') AS c, [1, 2] AS d, 'nan'::DOUBLE AS e"
    for suffix in ("csv", "json", "jsonl", "parquet"):
        assert export(demo_db, query, None, tmp_path / f"out.{suffix}") == 1
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["'@a", "b", "c", "d", "e"], ["'=1+1", "-2", "ff", "[1, 2]", "nan"]]
    record = {"@a": "=1+1", "b": -2, "c": "ff", "d": [1, 2], "e": None}
    assert json.loads((tmp_path / "out.json").read_text()) == [record]
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet")["c"].to_pylist() == [b"\xff"]


def test_a_failed_export_leaves_no_file(demo_db, tmp_path):
    with pytest.raises(VocabdbError):
        export(demo_db, "SELECT error('no')", None, tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []
