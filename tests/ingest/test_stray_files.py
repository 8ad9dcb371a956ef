"""A file that no loader opens changes no verdict."""

import os

import pytest

from tests.support.builders import column, copy_example, example_files, rank_file, write

STRAYS = {
    "steps.txt": "100 5\n200 7\n300 9\n",
    "labels.json": {f"label {number}": number for number in range(40)},
    "tokenizer.json.bak": example_files("byte-level")["tokenizer.json"],
    "tokenizer (1).json": example_files("byte-level")["tokenizer.json"],
    "tokenizer_old.json": example_files("byte-level")["tokenizer.json"][:900],
    "own.tiktoken.bak": rank_file(),
}
MODELS = {
    "customary": example_files("no-spaces"),
    "ranks": {"own.tiktoken": rank_file(), "config.json": {"vocab_size": 200}},
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_file_changes_nothing(db, tmp_path, model, stray):
    folder = write(tmp_path / "m", MODELS[model])
    alone = list(db.check_each(folder))
    assert alone[0].findings
    assert list(db.check_each(write(folder, {stray: STRAYS[stray]}))) == alone


def test_a_folder_that_cannot_be_listed_is_reported(db, cli, tmp_path, monkeypatch):
    for name in ("open", "shut"):
        copy_example("byte-level", tmp_path / "tree" / name)
    scan = os.scandir

    def refusing(path):
        if str(path).endswith("shut"):
            raise PermissionError(13, "Permission denied", str(path))
        return scan(path)

    monkeypatch.setattr(os, "scandir", refusing)
    result, ran = db.ingest(tmp_path / "tree"), cli("check", tmp_path / "tree")
    assert (result.stored, [failure.reason for failure in result.failures]) == (["open"], ["unreadable"])
    assert ran.code == 2 and "shut: the folder cannot be listed" in ran.err


@pytest.mark.parametrize("order", [("muddled", "healthy"), ("healthy", "muddled")])
def test_one_content_can_be_a_config_here_and_a_vocabulary_there(db, tmp_path, order):
    content = example_files("byte-level")["tokenizer.json"]
    write(tmp_path / "healthy", {"tokenizer.json": content})
    write(tmp_path / "muddled", example_files("base") | {"tokenizer_config.json": content})
    assert [db.ingest(tmp_path / name).stored for name in order] == [[name] for name in order]
    assert column(db, "SELECT vocab_size FROM models ORDER BY model") == [384, 512]


def test_a_folder_reached_through_its_parent_is_the_same_model(db, tmp_path):
    db.ingest(copy_example("base", tmp_path / "runs" / "one" / "final"))
    again = db.ingest(tmp_path / "runs")
    assert (again.stored, again.skipped, column(db, "SELECT model FROM models")) == ([], ["final"], ["final"])
