"""Faults that a gate let through, and inputs that a command took without a word."""

import pytest

from tests.rules.injections import REMOVES_ALL, TRUNCATION
from tests.rules.models import chat_files
from tests.support.builders import example_json, rank_file, word_level, write
from vocabdb_data import EXAMPLES


def with_sections(**sections):
    return {"tokenizer.json": example_json() | sections}


@pytest.mark.parametrize(
    "files",
    [
        with_sections(pre_tokenizer=REMOVES_ALL),
        with_sections(normalizer={"type": "Replace", "pattern": {"Regex": "."}, "content": ""}),
        {"tokenizer.tiktoken": rank_file(), "tokenizer_config.json": {"pat_str": "(unclosed"}},
    ],
    ids=["removed", "replaced", "no-regex"],
)
def test_a_tokenizer_that_cannot_encode_a_sentence_is_an_error(db, tmp_path, files):
    assert [f.rule for f in db.check(write(tmp_path / "m", files)) if f.severity == "error"] == ["encoding-fails"]


def test_a_vocabulary_of_another_subject_is_no_such_fault(db, tmp_path):
    files = {"tokenizer.json": word_level(["<none>", "ALA", "GLY"]) | {"pre_tokenizer": {"type": "WhitespaceSplit"}}}
    assert db.check(write(tmp_path / "m", files), select=["encoding-fails"]) == []


@pytest.mark.parametrize(
    ("accepted", "later"),
    [
        ({"normalizer": {"type": "NFKC"}}, {"normalizer": {"type": "NFKD"}}),
        (
            {"normalizer": {"type": "Lowercase"}},
            {"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, {"type": "NFKC"}]}},
        ),
        ({"truncation": TRUNCATION | {"max_length": 4096}}, {"truncation": TRUNCATION | {"max_length": 8}}),
    ],
)
def test_a_baseline_accepts_one_change_and_not_the_next(cli, tmp_path, accepted, later):
    gate = [
        "check",
        write(tmp_path / "m", with_sections(**accepted)),
        "--against",
        EXAMPLES / "byte-level",
        "--fail-on",
        "warning",
    ]
    assert cli(*gate, "-o", tmp_path / "known.json").code == 1
    assert cli(*gate, "--baseline", tmp_path / "known.json").code == 0
    write(tmp_path / "m", with_sections(**later))
    assert cli(*gate, "--baseline", tmp_path / "known.json").code == 1


def test_settings_that_silence_an_error_name_their_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"pyproject.toml": '[tool.vocabdb]\nselect = ["id-gap"]\n'}))
    ran = cli("check", EXAMPLES / "no-spaces")
    assert ran.code == 0 and f'{tmp_path / "pyproject.toml"} sets select = ["id-gap"]' in ran.err
    assert cli("check", EXAMPLES / "no-spaces", "--select", "stub-file").err == ""


@pytest.mark.parametrize("name", ["train.jsonl", "train.txt", "train.csv"])
def test_cost_does_not_take_a_data_set_for_text(cli, tmp_path, name):
    content = "text\na cat\n" if name.endswith(".csv") else '{"text": "a cat"}\n'
    command = ["cost", write(tmp_path, {name: content}) / name, "-m", EXAMPLES / "byte-level", "-f", "json"]
    assert cli(*command).json[0]["bytes"] == len("a cat")
    assert cli(*command, "--raw").json[0]["bytes"] == len(content)


def test_a_tree_ingest_names_the_tokenizer_that_it_passes_over(cli, tmp_path):
    files = {
        "canine/tokenizer_config.json": {"tokenizer_class": "CanineTokenizer"},
        "other/tokenizer.json": example_json(),
    }
    ran = cli("ingest", write(tmp_path / "tree", files))
    assert ran.code == 0 and "canine is not stored: CanineTokenizer has no vocabulary" in ran.err


def test_a_wide_gap_is_given_whole(db, tmp_path):
    document = word_level(["<none>", "a"])
    document["model"]["vocab"]["b"] = 5002
    (found,) = db.check(write(tmp_path / "m", {"tokenizer.json": document}), select=["id-gap"])
    assert "2-5001" in found.message and found.evidence["ids"] == list(range(2, 5002))


def test_a_time_out_of_ours_is_no_verdict_on_the_template(db, tmp_path, monkeypatch):
    from vocabdb.check.context import RuleContext
    from vocabdb.check.running import choose_rules, run_rules

    context = db._resolver.one(
        write(tmp_path / "m", chat_files("{% for _ in range(99) %}{% endfor %}{{ messages[0].content }}"))
    ).model_files
    with monkeypatch.context() as patch:
        patch.setattr("vocabdb.process.sandboxes.WAIT_SECONDS", 0)
        result = run_rules(RuleContext(context), choose_rules(["template-fails"]))
    assert result.findings == () and "template-fails" in result.not_checked
    assert run_rules(RuleContext(context), choose_rules(["template-fails"])).not_checked == {}


def test_a_check_with_no_rule_left_is_refused(cli):
    ran = cli("check", EXAMPLES / "no-spaces", "--select", "saved-dropout", "--ignore", "saved-dropout")
    assert (ran.code, "nothing would be checked" in ran.err) == (2, True)
