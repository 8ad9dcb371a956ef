"""A user's data is read whole and as it is, or the command fails."""

import gzip
import json
import lzma
import random

import pytest

from tests.support import families
from tests.support.builders import write
from tests.support.data_sets import FORMATS, as_csv, as_jsonl, as_parquet, assistant, saved, user

ROWS = [{"messages": [user(f"Question {n}"), assistant(f"Answer {n}")]} for n in range(5)]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
BROKEN_SHARDS = {
    "pointer.parquet": POINTER,
    "cut.parquet": as_parquet(ROWS)[:-40],
    "cut.jsonl.gz": gzip.compress(as_jsonl(ROWS))[:-20],
    "b.jsonl.zst": b"\x28\xb5\x2f\xfd" + random.Random(0).randbytes(200),
    "b.jsonl.xz": lzma.compress(as_jsonl(ROWS)),
    "b.jsonl.lz4": b"\x04\x22\x4d\x18\0\0" + random.Random(0).randbytes(200),
    "empty.jsonl": b"",
    "other.jsonl": as_jsonl([{"q": "a", "a": "b"}]),
    "wrapped.json": {"data": ROWS},
    "train-2.json": {"error": "Too many requests"},
    "more.tar": b"rows" + bytes(500),
    "twice.csv": "text,text\na,b\n",
}


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "model", families.chat())


@pytest.mark.parametrize("command", ["audit", "cost"])
@pytest.mark.parametrize("name", BROKEN_SHARDS)
def test_a_shard_that_cannot_be_read_fails_the_folder(cli, model, tmp_path, command, name):
    folder = write(tmp_path / "set", {"a.jsonl": as_jsonl(ROWS), name: BROKEN_SHARDS[name]})
    ran = cli(command, folder, "-m", model)
    assert (ran.code, name in ran.err) == (2, True)


def test_a_shard_that_is_missing_fails_the_folder(cli, model, tmp_path):
    folder = write(tmp_path / "set", {f"train-0000{n}-of-00003.jsonl": as_jsonl(ROWS) for n in (0, 2)})
    assert "2 of the 3 shards" in cli("audit", folder, "-m", model).err


def test_rows_are_not_left_out_for_their_name_or_their_columns(db, model, tmp_path):
    lint = as_jsonl([{"rule": "a", "severity": "b", "message": "c", "fix": "d", "text": "e"}])
    folder = write(tmp_path / "set", {"license_qa.jsonl": as_jsonl(ROWS), "lint.jsonl": lint, "paper.pdf": POINTER})
    assert db.audit(folder, model=model).rows == len(ROWS) + 1


def test_a_readme_is_never_the_training_set(cli, model, tmp_path):
    folder = write(tmp_path / "set", {"README.md": "# A set\n", "CARD.md": "# A set\n", "load.py": "pass\n"})
    assert "no data set" in cli("audit", folder, "-m", model).err
    write(folder, {"data/train.parquet": POINTER})
    ran = cli("audit", folder, "-m", model)
    assert (ran.code, "git lfs pull" in ran.err) == (2, True)


def test_a_broken_link_may_have_been_a_shard(cli, model, tmp_path, links):
    folder = write(tmp_path / "set", {"a.jsonl": as_jsonl(ROWS)})
    (folder / "b.jsonl").symlink_to(tmp_path / "gone")
    assert cli("audit", folder, "-m", model).code == 2


def test_what_lies_beside_the_rows_is_named_as_not_examined(db, model, tmp_path):
    beside = {"README.md": "# A", "dataset_info.json": {"a": {}}, "cat.png": POINTER, "notes.txt": "a note"}
    found = db.audit(write(tmp_path / "set", {"a.jsonl": as_jsonl(ROWS), **beside}), model=model)
    assert found.files == {"a.jsonl": 1}
    assert all(name in str(found.scope).partition("Not examined")[2] for name in beside)


@pytest.mark.parametrize("is_remembered", [True, False])
def test_our_own_reports_are_no_rows(cli, model, tmp_path, monkeypatch, is_remembered):
    folder = write(tmp_path / "set", {"a.jsonl": as_jsonl(ROWS)})
    tables = ["--per-row", folder / "rows.jsonl", "--token-counts", folder / "tokens.csv", "-o", folder / "report.json"]
    for night in range(2):
        assert cli("audit", folder, "-m", model, *tables).code == 0
        assert json.loads((folder / "report.json").read_text())["rows"] == len(ROWS)
        if not is_remembered:
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"state-{night}"))
    assert [row["text"] for row in cli("cost", folder, "-m", model, "-f", "json").json] == ["a.jsonl"]
    assert "is a report" in cli("audit", folder / "tokens.csv", "-m", model).err


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_that_is_cut_off_anywhere_fails(cli, model, tmp_path, monkeypatch, indent):
    monkeypatch.setattr("vocabdb.datasets.records._BLOCK", 64)
    whole = json.dumps(ROWS[:2], indent=indent)
    between = [n + 1 for n, character in enumerate(whole) if character in "}]" and n + 1 < len(whole)]
    for end in {*between, *(n + 1 for n in between if n + 1 < len(whole)), *random.Random(0).sample(range(9, 99), 3)}:
        path = write(tmp_path, {"a.json": whole[:end]}) / "a.json"
        commands = (["audit", path, "-m", model], ["cost", path, "-m", model], ["sql", "FROM t", "--data", f"t={path}"])
        assert all(cli(*command).code for command in commands), whole[:end]


def test_cost_counts_no_part_of_a_file(cli, model, tmp_path):
    path = write(tmp_path, {"a.jsonl": as_jsonl(ROWS) + b'{"messages": [{"ro'}) / "a.jsonl"
    ran = cli("cost", path, "-m", model)
    assert (ran.code, "row 6" in ran.err) == (2, True)


def test_sql_refuses_a_gzip_file_that_is_cut_off(cli, tmp_path):
    rows = [{"text": random.Random(n).randbytes(50).hex()} for n in range(8000)]
    path = write(tmp_path, {"a.jsonl.gz": gzip.compress(as_jsonl(rows))[:-8]}) / "a.jsonl.gz"
    assert cli("sql", "SELECT count(*) FROM t", "--data", f"t={path}").code == 2


@pytest.mark.parametrize("name", ["a.jsonl", "windows.json", "a.jsonl.gz"])
@pytest.mark.parametrize(
    "text", ["03-04-2024", "2024-03-04T10:00:00Z", "10:30:00", "123E4567-E89B-12D3-A456-426614174000", "007", "true"]
)
def test_sql_keeps_a_json_string_as_it_is(db, tmp_path, name, text):
    rows = [{"text": text, "date": [{'it\'s "a" key': text}], "n": 1}] * 3
    assert db.rows("FROM t", data={"t": saved(tmp_path, rows, name)}) == rows


def test_one_number_does_not_put_quotes_around_the_other_texts(demo_db, tmp_path):
    path = saved(tmp_path, [{"text": "it reads"}, {"text": 42}])
    found = demo_db.rows("SELECT text, token_count('example/base', text) AS n FROM t", data={"t": path})
    assert found == [
        {"text": text, "n": len(demo_db.encode("example/base", text, False))} for text in ("it reads", "42")
    ]


def test_sql_reads_rows_that_are_lists(db, tmp_path):
    assert db.rows("FROM t", data={"t": saved(tmp_path, [["a"], ["b", "c"]])}) == [
        {"json": ["a"]},
        {"json": ["b", "c"]},
    ]


def test_an_empty_cell_is_an_absent_value(db, model, tmp_path):
    row = {"prompt": "Say it:", "completion": " it"}
    contents = (as_jsonl([row]), as_jsonl([row | {"system": None}]), as_csv([row | {"system": ""}]))
    assert len({db.audit(write(tmp_path, {"a": content}) / "a", model=model).tokens for content in contents}) == 1
    mixed = [{"messages": "", "text": "it"}, {"messages": ROWS[0]["messages"], "text": ""}]
    assert db.audit(saved(tmp_path, mixed, "a.csv"), model=model).shapes == {"text": 1, "messages": 1}


@pytest.mark.parametrize("name", FORMATS)
def test_a_preference_rows_instruction_is_its_prompt(db, model, tmp_path, name):
    path = saved(tmp_path, [{"instruction": "Name", "input": "a colour", "chosen": "Teal", "rejected": "No"}], name)
    wanted = [db.prompt(model, [user("Name\n\na colour"), assistant(answer)]).text for answer in ("Teal", "No")]
    assert [each.text for each in db.audit_row(path, model=model, row=1)] == wanted


def test_a_column_that_only_a_late_row_has_is_named(db, model, tmp_path):
    found = db.audit(saved(tmp_path, [*ROWS * 30, ROWS[0] | {"context": "a"}]), model=model)
    assert [each.rule for each in found.findings] == ["column-not-read"]
