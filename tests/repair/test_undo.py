"""`fix --undo` gives back the folder that `fix --in-place` was given, wherever that was killed."""

import json
import os
import subprocess
import sys
from copy import deepcopy

import pytest
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects

from tests.support import families
from tests.support.builders import copy_example, write
from tests.support.families import configured, without

TRUST = ("--trust", "tokenizer.model")
KILLED = """
import os, pathlib, sys, vocabdb
left, replace = int(sys.argv[2]), pathlib.Path.replace
def counting(self, target):
    global left
    left -= 1
    if left < 0:
        os._exit(9)
    return replace(self, target)
pathlib.Path.replace = counting
vocabdb.connect(offline=True).fix(sys.argv[1], in_place=True, select=["saved-dropout", "pad-is-eos"])
"""


def tree(folder):
    def state(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path.relative_to(folder).as_posix(): state(path) for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path):
    return copy_example("no-spaces", tmp_path / "model")


def test_the_files_that_a_repair_made_go_too(cli, tmp_path):
    files = configured(without(families.chat(), "generation_config.json"), chat_template=families.CHATML)
    files["config.json"] = files["config.json"] | {"eos_token_id": 900}
    folder = write(tmp_path / "model", files)
    before = tree(folder)
    changed = cli("fix", folder, "--in-place", "-f", "json").json["changed"]
    created = [name for name in changed if name not in before]
    undone = cli("fix", folder, "--undo", "-f", "json")
    assert created and (undone.code, undone.json["removed"]) == (0, created)
    assert tree(folder) == before
    again = cli("fix", folder, "--undo")
    assert (again.code, "no repair to undo" in again.err, tree(folder)) == (2, True, before)


def test_hf_upload_leaves_the_backup_out(cli, folder):
    before = tree(folder)
    assert "--undo" in cli("fix", folder, "--in-place", *TRUST).out
    files = [name for name, content in tree(folder).items() if content is not False]
    assert len(files) > len(before)
    assert {*filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS)} == {*before}


def test_a_later_edit_is_never_lost(cli, folder):
    before = tree(folder)
    name = cli("fix", folder, "--in-place", *TRUST, "-f", "json").json["changed"][-1]
    write(folder, {name: "my own work"})
    edited = tree(folder)
    ran = cli("fix", folder, "--undo")
    assert (ran.code, name in ran.err, tree(folder)) == (2, True, edited)
    (folder / name).unlink()
    assert (cli("fix", folder, "--undo").code, tree(folder)) == (0, before)


def with_two_faults(folder):
    files = deepcopy(configured(families.chat(), pad_token="<|im_end|>"))
    files["tokenizer.json"]["model"]["dropout"] = 0.1
    return write(folder, files)


def test_repairs_are_undone_one_by_one(db, tmp_path):
    folder = with_two_faults(tmp_path / "model")
    states = []
    for rule in ("saved-dropout", "pad-is-eos"):
        states.append(tree(folder))
        assert db.fix(folder, in_place=True, select=[rule]).is_written
    for state in reversed(states):
        db.undo_fix(folder)
        assert tree(folder) == state


def test_a_link_comes_back_as_it_was(db, folder, tmp_path, links):
    (folder / "tokenizer.json").rename(tmp_path / "shared.json")
    (folder / "tokenizer.json").symlink_to("../shared.json")
    before = tree(folder)
    assert "tokenizer.json" in db.fix(folder, in_place=True, trust="tokenizer.model").changed
    db.undo_fix(folder)
    assert tree(folder) == before


@pytest.mark.parametrize("renames", [0, 2, pytest.param(1, marks=pytest.mark.slow)])
def test_a_killed_run_is_taken_back(cli, tmp_path, renames):
    folder = with_two_faults(tmp_path / "model")
    before = tree(folder)
    assert subprocess.run([sys.executable, "-c", KILLED, folder, str(renames)]).returncode == 9
    assert tree(folder) != before
    assert (cli("fix", folder, "--undo").code, tree(folder)) == (0, before)


def test_a_journal_cannot_reach_outside_its_folder(cli, folder, tmp_path):
    from vocabdb.disk.backups import BACKUPS, digest_of

    mine = write(tmp_path, {"mine.txt": "mine"}) / "mine.txt"
    for name in ("../mine.txt", str(mine)):
        changes = {name: {"old": None, "new": digest_of(mine)}}
        journal = {"started": 1, "scratch": "", "model_files": [], "changes": changes}
        write(folder / BACKUPS, {"run.json": json.dumps(journal)})
        assert (cli("fix", folder, "--undo").code, mine.exists()) == (2, True)
