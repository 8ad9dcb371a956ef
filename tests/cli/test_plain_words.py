"""What a newcomer reads: one remedy, a command to paste, short examples, and the lines of `show` and `ls`."""

import shlex

import pytest

from tests.support.builders import copy_example, with_added, word_level, write
from tests.support.faults import faults

FAULTS = faults()


def commands_in(text):
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("  vocabdb ")]


@pytest.mark.parametrize("name", ["my model's", "-dashed"])
def test_the_last_line_of_check_repairs_the_model_as_it_is_pasted(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / name, FAULTS["stop omitted"].faulty)
    checked = cli("check", "--fail-on", "warning", "--", name)
    (command,) = commands_in(checked.out.splitlines()[-1])
    assert (checked.code, "Repair:" in checked.out, cli(*command).code) == (1, False, 0)
    copy = tmp_path / command[command.index("--into") + 1]
    assert cli("check", copy, "--fail-on", "warning").code == 0


def test_a_choice_gets_a_command_for_each_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = commands_in(cli("check", copy_example("no-spaces", tmp_path / "model")).out)
    assert [command[-1] for command in commands] == ["tokenizer.json", "tokenizer.model"]
    assert cli(*commands[1]).code == 0


def test_a_fault_with_no_repair_leads_to_its_explanation_and_a_healthy_model_nowhere(cli, demo_db):
    (command,) = commands_in(cli("check", "example/wrong-weights", db=demo_db).out)
    assert (command, cli(*command).code) == (["explain", "wrong-tokenizer"], 0)
    assert commands_in(cli("check", "example/base", db=demo_db).out) == []


def test_an_example_without_spaces_is_cut_down_to_its_fault(db, corpus):
    messages = [found.message for found in db.check(corpus / "ft-yi-01", select=["class-contradicts-file"])]
    assert ": '开会，请' is tokenised as" in messages[0]


def test_show_tells_the_health_and_the_template_alike_for_a_path_and_a_stored_name(cli, demo_db, tmp_path):
    def lines(target):
        shown = cli("show", target, db=demo_db).out.splitlines()
        return [line.split(None, 1)[1] for line in shown if line.strip().startswith(("health", "template"))]

    health, template = lines("example/no-spaces")
    assert health == "2 errors: leading-space-mismatch, files-disagree"
    assert lines(copy_example("no-spaces", tmp_path / "model")) == [health, template]
    assert "an answer ends with '</s>'" in lines("example/base")[1]


def test_ls_has_a_total_only_as_a_table(cli, demo_db):
    listed = cli("ls", db=demo_db)
    assert "7 models" in (listed.out + listed.err).splitlines()[-1]
    assert len(cli("ls", "--format", "csv", db=demo_db).out.splitlines()) == 1 + 7


def test_the_examples_of_help_are_real_commands(cli):
    from vocabdb.cli import cli as group

    examples = [line.split()[1] for line in cli("--help").out.splitlines() if line.strip().startswith("vocabdb ")]
    assert examples == ["demo", "find", "diff", "check"] and set(examples) <= set(group.commands)


def test_a_mistyped_name_gets_the_nearest_one(cli, demo_db):
    refused = cli("show", "exampel-base", db=demo_db)
    assert refused.code == 2 and "no file, folder or stored model named exampel-base" in refused.err
    assert "example/base" in refused.err


def test_the_pasted_command_names_a_folder_that_is_free(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "model", FAULTS["stop omitted"].faulty)
    for name in ("model-fixed", "model-fixed-2"):
        (command,) = commands_in(cli("check", "model").out)
        assert (command[-1], cli(*command).code) == (name, 0)


def test_encode_says_where_the_releases_disagree(db, corpus):
    disputed, agreed = (db.encoding(corpus / "yi-6b-chat", text).notes for text in ("Hello, world", "Hello"))
    assert "so these are the ids of tokenizer.model" in disputed[0] and agreed == []


def test_fix_names_the_key_that_changed_inside_a_list(db, corpus):
    result = db.fix(corpus.parent / "cases" / "regex-saved-as-string" / "faulty", dry_run=True)
    pattern = "pre_tokenizer.pretokenizers.0.pattern"
    assert [change.key for change in result.changed_keys] == [f"{pattern}.String", f"{pattern}.Regex"]


def test_explain_that_finds_nothing_points_to_the_base(cli, demo_db):
    shown = cli("explain", "it never stops", "example/byte-level", db=demo_db).out
    assert commands_in(shown)[-1] == ["check", "example/byte-level", "--against", "BASE"]


def test_cost_says_that_a_model_goes_after_its_option(cli, demo_db, tmp_path):
    notes, model = write(tmp_path, {"notes.txt": "it reads"}) / "notes.txt", copy_example("base", tmp_path / "model")
    assert "--model" in cli("cost", notes, model, db=demo_db).err.splitlines()[0]
    assert "--model" not in cli("cost", notes, db=demo_db).err


def test_a_restored_pattern_changes_no_other_key(db, corpus):
    result = db.fix(corpus.parent / "cases" / "resave-lost-marks" / "faulty", dry_run=True)
    assert [change.key for change in result.changed_keys] == ["pre_tokenizer.pretokenizers.0.pattern.Regex"]


def test_tables_for_people_have_no_empty_column(cli, demo_db):
    assert cli("log", "example/base", db=demo_db).out.split("\n")[0].split() == ["revision", "date", "change"]
    assert "downloads" not in cli("runs", db=demo_db).out


def test_similar_says_what_each_verdict_means(cli, demo_db):
    lines = cli("similar", "example/base", db=demo_db).out.splitlines()
    assert any(line.startswith("example/added-words") and "extended: the same ids, and more" in line for line in lines)


def test_an_apostrophe_is_shown_in_double_quotes(cli, demo_db):
    assert """no stored token matches "it's";""" in cli("find", "it's", db=demo_db).err


def test_the_headline_of_diff_has_the_counts_of_its_sections(db, tmp_path):
    old = with_added(word_level(["a", "b"]), "<x>", special=True)
    a, b = (write(tmp_path / name, {"tokenizer.json": each}) for name, each in (("a", old), ("b", word_level("bacd"))))
    found = db.diff(a, b)
    assert (found.verdict, found.counts) == ("incompatible", {"moved": 2, "added": 1, "removed": 0, "relabelled": 1})
    assert found.summary.endswith("2 tokens moved, 1 relabelled, 1 added.")


def test_fix_says_that_no_real_loader_was_run(cli, tmp_path):
    folder = write(tmp_path / "model", FAULTS["stop omitted"].faulty)
    assert "were not run on the result" in cli("fix", folder, "--into", tmp_path / "out", "--dry-run").out
