"""Awkward tokens in each format. They stay text everywhere."""

import csv
import io
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import word_level, write
from vocabdb.cli.table import table_lines, width_of
from vocabdb.store.search import sql_string
from vocabdb.text import visible

AWKWARD = [
    "[/INST]",
    "[bold]",
    "\x1b[31m",
    "a\0b",
    "\u202eflip",
    "=1+1",
    "a|b",
    "l\r\nf",
    "'; DROP--",
    "漢",
    " ",
    "<b>",
]
QUERY = "SELECT id, text, bytes FROM tokens ORDER BY id"


@pytest.fixture
def awkward(db, tmp_path):
    db.ingest(write(tmp_path / "m", {"tokenizer.json": word_level(AWKWARD)}))


def test_json_is_exact_with_blobs_as_hex(cli, awkward):
    expected = [{"id": i, "text": text, "bytes": text.encode().hex()} for i, text in enumerate(AWKWARD)]
    assert cli("sql", QUERY, "-f", "json").json == expected
    assert [json.loads(line) for line in cli("sql", QUERY, "-f", "jsonl").out.splitlines()] == expected


def test_parquet_is_exact(cli, awkward, tmp_path):
    cli("sql", QUERY, "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["text"].to_pylist() == AWKWARD


def test_csv_is_exact_but_for_formulas(cli, awkward):
    rows = list(csv.DictReader(io.StringIO(cli("sql", QUERY, "-f", "csv").out, newline="")))
    assert [row["text"] for row in rows] == ["'=1+1" if text == "=1+1" else text for text in AWKWARD]
    assert cli("sql", "SELECT -1 AS n", "-f", "csv").out.split() == ["n", "-1"]


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_text_formats_keep_a_row_to_a_line(cli, awkward, format):
    lines = cli("sql", QUERY, "-f", format).out.splitlines()
    assert len(lines) == len(AWKWARD) + 1 + (format == "markdown") and all(line.isprintable() for line in lines)
    assert any(text in "".join(lines) for text in (("\\[/INST\\]", "a\\|b") if format == "markdown" else ("[/INST]",)))


@pytest.mark.slow
@pytest.mark.parametrize("text", [text for text in AWKWARD if "\0" not in text])
def test_awkward_text_is_found_as_itself(cli, awkward, text):
    for mode in ("--exact", "--substring"):
        assert text in [row["text"] for row in cli("find", mode, "-f", "json", "--", text).json]


def test_json_columns_are_nested_values(cli, demo_db):
    (row,) = cli("sql", "SELECT config FROM pipeline WHERE type = 'Prepend' LIMIT 1", "-f", "json", db=demo_db).json
    assert row == {"config": {"prepend": "▁"}}


def test_odd_values_make_valid_json(cli):
    ran = cli("sql", "SELECT 'nan'::DOUBLE a, 1.5 a, DATE '2020-01-02' d, {'b': '\\xff'::BLOB} s", "-f", "json")
    assert ran.json == [{"a": None, "a_1": 1.5, "d": "2020-01-02", "s": {"b": "ff"}}]


def test_a_cut_result_says_so(cli):
    cut, whole = cli("sql", "FROM range(1001)"), cli("sql", "FROM range(1001)", "-f", "csv")
    assert (cut.out.count("\n"), "cut" in cut.err, whole.out.count("\n"), whole.err) == (1001, True, 1002, "")
    assert cli("sql", "FROM range(3)", "--limit", "3").err == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["show"], ["check"], ["similar"], ["encode", "hi"], ["log"], ["diff", "example/added-words"]]
)
@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv", "md", "parquet"])
def test_every_command_writes_every_format(cli, demo_db, tmp_path, command, suffix):
    assert cli(*command, "example/base", "-o", tmp_path / f"out.{suffix}", db=demo_db).code == 0
    path = tmp_path / f"out.{suffix}"
    assert len(pq.read_table(path)) if suffix == "parquet" else len(path.read_text(encoding="utf-8")) > 50


@given(st.binary() | st.text())
def test_visible_text_is_printable(value):
    assert visible(value).isprintable()


@given(st.lists(st.text(max_size=9), min_size=1))
def test_columns_line_up(texts):
    lines = list(table_lines(["text", "n"], [(text, 1) for text in texts]))[1:]
    assert len({width_of(line) for line in lines}) == 1


@given(st.text())
def test_a_sql_string_is_exactly_its_text(text):
    import duckdb

    assert duckdb.sql(f"SELECT {sql_string(text)}").fetchall() == [(text,)]


def test_a_newline_differs_from_its_escape():
    assert (visible(b"\n"), visible(b"\\n")) == (r"\n", r"\\n")
