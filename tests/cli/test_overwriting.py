"""No option that names an output loses a file: an input is refused, and any other is kept."""

import json
import os
import subprocess
from contextlib import suppress

import duckdb
import pytest

from tests.support.builders import copy_example, needs_posix, write, write_gguf
from tests.support.command import VOCABDB


def snapshot_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "db" not in path.parts}


@pytest.fixture
def here(tmp_path, monkeypatch):
    root = tmp_path / "here"
    copy_example("base", root / "m")
    write(root, {"m/README.md": "mine", "m/modeling.py": "mine", "q.sql": "SELECT 1", "texts/a.txt": "a text"})
    write(root, {"chat.json": [{"role": "user", "content": "a"}], "broken/tokenizer.json": '{"model": {"vocab'})
    write(root, {".env": "A=1", "snap/snapshot.json": {}, "snap/data/a.parquet": b"PAR1"})
    write_gguf(root / "w.gguf", ["<unk>", "a"])
    write(root, {"val.jsonl": '{"text": "it reads"}\n', "train.jsonl": '{"text": "it writes"}\n'})
    with suppress(OSError):
        (root / "link.json").symlink_to(root / "m" / "tokenizer.json")
    os.link(root / "chat.json", root / "twin.json")
    duckdb.connect(root / "work.duckdb").execute("CREATE TABLE mine AS SELECT 1").close()
    monkeypatch.chdir(root)
    return root


@pytest.mark.parametrize(
    "command",
    [
        "fix m --into fixed -o m/tokenizer.json",
        "fix m --into fixed -o fixed/tokenizer.json",
        "convert m --to tokenizer.json --into . -o tokenizer.json",
        "export m -o m/tokenizer.json",
        "export m -o link.json",
        "export m -o m/generation_config.json",
        "export -o work.duckdb",
        "export -o m/tokenizer.json -f duckdb",
        "export -o q.sql",
        "sql --file q.sql -o q.sql",
        "prompt m --messages chat.json -o twin.json",
        "cost texts -m m -o texts/a.txt",
        "diff m m --map m/tokenizer.model",
        "diff m m --map out.csv -o out.csv",
    ],
)
def test_the_command_is_refused_and_changes_nothing(cli, demo_db, here, command):
    if "link.json" in command and not (here / "link.json").is_symlink():
        pytest.skip("need symbolic links")
    before = snapshot_of(here)
    ran = cli(*command.split(), db=demo_db)
    assert ran.code == 2 and "name another" in ran.err
    assert snapshot_of(here) == before


@pytest.mark.parametrize(
    "command",
    [
        "fix m --into fixed -o m/README.md",
        "fix m --into fixed -o m/modeling.py",
        "check m/tokenizer.json -o m/README.md",
        "ls -o m/modeling.py",
        "ls -o .env",
        "ls -o snap/data/a.parquet",
        "export example/base -o m/tokenizer.json",
        "export example/base -o broken/tokenizer.json",
        "ls -o m/config.json",
        "ls -o w.gguf",
        "ls -o work.duckdb",
        "audit val.jsonl -m m -o train.jsonl",
        "audit val.jsonl -m m --per-row train.jsonl",
        "audit val.jsonl -m m --token-counts train.jsonl",
        "cost val.jsonl -m m -o train.jsonl",
        "diff m m --map train.jsonl",
    ],
)
def test_a_file_that_is_not_ours_is_kept(cli, demo_db, here, command):
    path = here / command.split()[-1]
    before = path.read_bytes()
    ran = cli(*command.split(), db=demo_db)
    (copy,) = path.parent.glob(f".cache/huggingface/vocabdb-backup/*/{path.name}")
    assert (ran.code, str(copy) in ran.err, copy.read_bytes()) == (0, True, before)
    assert path.read_bytes() != before


def test_a_nightly_report_piles_up_no_backups(cli, here):
    def backups():
        return [path.read_text() for path in here.glob(".cache/huggingface/vocabdb-backup/*/out.csv")]

    for _ in range(3):
        assert cli("sql", "SELECT uuid() AS tonight", "-o", "out.csv").code == 0
    assert backups() == []
    write(here, {"out.csv": "my own notes"})
    cli("sql", "SELECT 'rows' AS mine", "-o", "out.csv")
    cli("sql", "SELECT 1", "-o", "out.csv")  # another query's result may be someone's data
    assert sorted(backups()) == ["mine\nrows\n", "my own notes"]


@needs_posix("/dev/stdout")
def test_a_log_that_the_shell_appends_to_is_not_emptied(here):
    with (write(here, {"app.log": "earlier\n"}) / "app.log").open("a") as log:
        subprocess.run([*VOCABDB, "sql", "SELECT 1 AS n", "-f", "csv", "-o", "/dev/stdout"], stdout=log, check=True)
    assert (here / "app.log").read_text() == "earlier\nn\n1\n"


def test_the_morning_report_keeps_a_file_that_is_not_ours(cli, hub, here):
    assert cli("sync", "--report", "m/README.md", online=True).code == 0
    assert [path.read_text() for path in here.glob("m/.cache/huggingface/vocabdb-backup/*/README.md")] == ["mine"]


@pytest.mark.parametrize(
    "command",
    [
        "check m -o m/known.json",
        "check . --select id-gap --fail-on never -o report.txt",
        "diff m m -o diff.json",
        "export m -o out/vocab.json",
        "export m -o tokens.parquet",
        "tokens m -o out/vocab.txt",
        "export -o all.duckdb",
    ],
)
def test_an_earlier_result_is_replaced(cli, demo_db, here, command):
    (here / "out").mkdir()
    assert [cli(*command.split(), db=demo_db).code for _ in range(2)] == [0, 0]


def test_an_export_that_the_user_has_added_to_is_kept(cli, demo_db, tmp_path):
    demo_db.export(tmp_path / "all.duckdb")
    duckdb.connect(tmp_path / "all.duckdb").execute("CREATE VIEW my_models AS SELECT 1").close()
    assert "my_models" in cli("export", "-o", tmp_path / "all.duckdb", db=demo_db).err


def test_a_baseline_loses_nothing_that_was_not_checked(cli, here):
    copy_example("no-spaces", here / "other")
    cli("check", "m", "other", "-o", "k.json")
    known = json.loads((here / "k.json").read_text())
    for arguments, code in [(["./typo"], 2), (["m"], 0), (["other", "--select", "id-gap"], 0), (["m", "-f", "csv"], 2)]:
        assert cli("check", *arguments, "--baseline", "k.json", "-o", "k.json").code == code
        assert sorted(map(str, json.loads((here / "k.json").read_text()))) == sorted(map(str, known))


def test_a_baseline_keeps_a_model_that_has_not_moved(cli, here):
    for name in ("dropped-bytes", "no-spaces"):
        copy_example(name, here / name)
    cli("check", "no-spaces", "-o", "known.json")
    cli("check", "dropped-bytes", "--baseline", "known.json", "-o", "known.json")
    assert {each["model"] for each in json.loads((here / "known.json").read_text())} == {"no-spaces", "dropped-bytes"}
