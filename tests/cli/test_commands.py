"""Each command as a user types it."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.builders import copy_example, example_json, rank_file, safetensors_bytes, write
from tests.support.command import VOCABDB
from vocabdb.cli import cli as group
from vocabdb_data import EXAMPLES


def test_ls_filters_and_sorts(cli, demo_db):
    assert [row["model"] for row in cli("ls", "BYTE", "-f", "json", db=demo_db).json] == [
        "example/byte-level",
        "example/dropped-bytes",
    ]
    assert cli("ls", "--sort", "errors", "-f", "json", db=demo_db).json[0]["model"] == "example/no-spaces"
    assert "vocabdb demo" in cli("ls").err


def test_show_marks_a_disputed_role(cli, demo_db):
    (overview,) = cli("show", "example/no-spaces", "-f", "json", db=demo_db).json
    assert overview["vocab_size"] == 514 and "ByteFallback" in cli("show", "example/no-spaces", db=demo_db).out


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["--id", "0-2"], [0, 1, 2]),
        (["--kind", "added"], [512, 513, 514]),
        (["think>"], [512, 513]),
        (["^<t", "--regex"], [512, 514]),
        (["ff", "--hex"], [258]),
        (["--duplicates", "--id", "13-35"], [35]),
    ],
)
def test_tokens_filters(cli, arguments, ids):
    assert [row["id"] for row in cli("tokens", EXAMPLES / "added-words", *arguments, "-f", "json").json] == ids


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        (["<think>"], 1),
        (["think"], 0),
        (["think", "--substring"], 2),
        (["^<.?think", "--regex"], 2),
        (["0xC0", "--hex"], 6),
    ],
)
def test_find_modes(cli, demo_db, arguments, count):
    assert len(cli("find", *arguments, "-f", "json", db=demo_db).json) == count


def test_a_substring_search_keeps_to_byte_boundaries(db, tmp_path):
    db.ingest(write(tmp_path / "m", {"m.tiktoken": rank_file([b"\x96\x16\x2f", b"\x96ab"])}))
    assert db.find("ab", "substring")["id"].to_pylist() == [257]


def test_sql_from_an_argument_a_file_stdin_and_a_saved_name(cli, demo_db, tmp_path):
    query = "SELECT token FROM tokens WHERE model = $m AND id = $i"
    params = ("-p", "m=example/base", "-p", "i=1", "-f", "json")
    write(tmp_path, {"q.sql": f"\ufeff{query};\r\n"})
    runs = [
        cli("sql", query, *params, db=demo_db),
        cli("sql", "--file", tmp_path / "q.sql", *params, db=demo_db),
        cli("sql", *params, stdin=query, db=demo_db),
    ]
    assert [ran.json for ran in runs] == [[{"token": "<s>"}]] * 3
    assert cli("sql", "SELECT ? AS a", "-p", "x='1", "-f", "json").json == [{"a": "x='1"}]
    assert len(cli("sql", "who-else", "-p", "rule=duplicate-bytes", "-f", "json", db=demo_db).json) == 3
    assert "who-else" in cli("sql", "--list").out


def test_export_has_a_row_for_every_id(cli, tmp_path):
    folder = write(tmp_path / "m", {"rwkv_vocab.txt": "1 'a' 1\n3 b'\\xff' 1\n"})
    assert [row["bytes"] for row in cli("export", folder).json] == [None, "61", None, "ff"]
    cli("export", folder, "-o", tmp_path / "m.parquet")
    assert pq.read_table(tmp_path / "m.parquet")["bytes"].to_pylist() == [None, b"a", None, b"\xff"]


@pytest.mark.parametrize(
    ("example", "arguments", "code"),
    [
        ("base", [], 0),
        ("base", ["--fail-on", "note"], 1),
        ("added-words", [], 0),
        ("added-words", ["--fail-on", "warning"], 1),
        ("no-spaces", [], 1),
        ("no-spaces", ["--ignore", "files-disagree,leading-space-mismatch"], 0),
        ("no-spaces", ["--select", "double-bos"], 0),
        ("no-spaces", ["--select", "double-boss"], 2),
        ("merges-as-pairs", ["--for", "tokenizers==0.19.1"], 1),
        ("merges-as-pairs", ["--for", "tokenizers==0.20.0"], 0),
        ("merges-as-pairs", ["--for", "numpy"], 2),
        ("byte-level", ["--rows", "65536"], 1),
        ("byte-level", ["--weights", "absent.pth"], 2),
    ],
)
def test_check_exit_codes(cli, example, arguments, code):
    assert cli("check", EXAMPLES / example, *arguments).code == code


def test_check_reads_rows_from_weights_and_names_stored_models_that_fit(cli, demo_db, tmp_path):
    write(tmp_path, {"w.safetensors": safetensors_bytes(520)})
    ran = cli("check", "example/byte-level", "--weights", tmp_path / "w.safetensors", "-f", "json", db=demo_db)
    assert ran.json[0]["rule"] == "wrong-tokenizer" and "example/added-words" in ran.json[0]["evidence"]["fits"]


def test_check_goes_on_past_a_target_that_it_cannot_read(cli, tmp_path):
    write(tmp_path / "tree", {"a/tokenizer.json": "[1]", "b/tokenizer.json": example_json()})
    ran = cli("check", tmp_path / "nothing", tmp_path / "tree")
    assert ran.code == 2 and ran.err.count("error:") == 2 and "no faults found" in ran.out


def test_check_names_a_stub(cli, tmp_path):
    ran = cli("check", write(tmp_path / "m", {"tokenizer.json": "<html>"}), "-f", "json")
    assert (ran.code, [finding["rule"] for finding in ran.json]) == (1, ["stub-file", "not-checked"])


def test_github_annotations(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_example("no-spaces", tmp_path / "a,b")
    lines = cli("check", "a,b", "-f", "github").out.splitlines()
    assert lines[0].startswith("::error file=a%2Cb/tokenizer.") and all(line.startswith("::") for line in lines)


def test_explain(cli):
    assert cli("explain").out.count("\n") == 1 + 72 + 25  # the heading, the rules of check and of audit
    assert "--select id-gap" in cli("explain", "id-gap").out
    assert "added-beyond-sentencepiece" in cli("explain", stdin="Traceback\nIndexError: piece id is out of range.").out
    assert (cli("explain", "id-gaps").code, cli("explain", "something else entirely").code) == (2, 1)


def test_diff_exits_1_only_when_asked(cli, tmp_path):
    pair = (EXAMPLES / "base", EXAMPLES / "added-words")
    assert (cli("diff", *pair).code, cli("diff", *pair, "--exit-code").code) == (0, 1)
    assert cli("diff", pair[0], pair[0], "--exit-code").code == 0
    write(tmp_path, {"mine.txt": "plain\r\nuse a <tool>\r\n"})
    result = cli("diff", *pair, "--text-file", tmp_path / "mine.txt", "-f", "json").json
    assert (result["verdict"], result["added"], result["behaviour"][0]["name"]) == (
        "extended",
        3,
        "use a <tool>",
    )


def test_diff_says_what_it_folds(cli):
    pair = (EXAMPLES / "base", EXAMPLES / "byte-level")
    assert "more (--all" in cli("diff", *pair).out and "more (--all" not in cli("diff", *pair, "--all").out


def test_encode_says_when_it_cannot_be_exact(cli, tmp_path):
    unknown = write(tmp_path / "m", {"m.tiktoken": rank_file()})
    ran = cli("encode", "it reads é", EXAMPLES / "base", EXAMPLES / "dropped-bytes", unknown, "--trace")
    assert ran.code == 1 and "no known family" in ran.err
    assert all(
        text in ran.out for text in ("decodes back to the same text", "comes back as 'it reads '", "normalizer Prepend")
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "example/bsae"],
        ["log", "example/bsae"],
        ["rm", "example/bsae"],
        ["find", "a", "--model", "example/bsae"],
        ["diff", "example/base", "example/bsae"],
    ],
)
def test_a_mistyped_model_gets_suggestions(cli, demo_db, arguments):
    ran = cli(*arguments, db=demo_db)
    assert ran.code == 2 and "Did you mean example/base" in ran.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["sql", "SELEC"],
        ["sql", "SELECT $a"],
        ["sql", "SELECT '\udcff'"],
        ["sql", "--file", "absent.sql"],
        ["find", "(", "--regex"],
        ["find", "zz", "--hex"],
        ["tokens", "example/base", "(", "--regex"],
        ["tokens", "example/base", "--id", "x"],
        ["show", "\udcff"],
        ["show", ""],
        ["show", "x" * 5000],
        ["encode", "\udcff", "example/base"],
        ["ls", "-f", "parquet"],
        ["ls", "-o", "absent/out.csv"],
        ["export"],
        ["export", "-o", "absent/all.duckdb"],
        ["runs", "99"],
        ["schema", "modles"],
        ["ingest"],
        ["sync"],
        ["sync", "--top", "5", "--all"],
        ["tui"],
    ],
    ids=lambda arguments: ascii(arguments)[:40],
)
def test_a_mistake_is_a_message_and_exit_2(cli, demo_db, arguments):
    ran = cli(*arguments, db=demo_db)
    assert ran.code == 2 and ran.err.startswith("error: ")


@pytest.mark.parametrize("name", group.commands)
def test_every_option_has_help(name):
    command = group.commands[name]
    assert command.help and all(param.help for param in command.params if param.param_type_name == "option")


def loaded_by(*arguments):
    script = "import atexit, json, sys; atexit.register(lambda: print(json.dumps(list(sys.modules))));"
    script += "from vocabdb.cli import main; main()"
    output = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True).stdout
    return set(json.loads(output.splitlines()[-1]))


def test_help_and_plain_queries_load_no_heavy_library(demo_db):
    heavy = {"pyarrow", "numpy", "tokenizers", "sentencepiece", "textual", "huggingface_hub"}
    assert loaded_by("--help") & {"duckdb", *heavy} == set()
    assert loaded_by("--db", demo_db.path, "ls") & heavy == set()


@pytest.mark.slow
def test_checking_a_path_needs_no_duckdb(demo_db):
    assert "duckdb" not in loaded_by("--db", demo_db.path, "check", EXAMPLES / "base")


def test_a_closed_pipe_is_no_error(demo_db):
    command = [*VOCABDB, "--db", demo_db.path, "sql", "FROM tokens, range(100)", "-f", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_empty_result_points_out_a_mistyped_model(cli, demo_db):
    ran = cli("sql", "FROM tokens WHERE model = 'example/bsae'", db=demo_db)
    assert ran.code == 0 and "Did you mean example/base" in ran.err
    assert cli("sql", "FROM duplicates WHERE model = 'example/byte-level'", db=demo_db).err == ""


def test_a_parameter_serves_as_a_number(cli):
    assert len(cli("sql", "FROM range(20) WHERE range > $a LIMIT $n", "-p", "a=9", "-p", "n=3", "-f", "json").json) == 3
