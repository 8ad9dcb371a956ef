import json

import pytest

from tests.rules.models import LFS_POINTER, byte_level_files, example_files, loaded, processor
from tests.support.builders import example_json, rank_file

RULE = "stub-file"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (LFS_POINTER, "lfs-pointer"),
        ("<!DOCTYPE html><html></html>", "html-page"),
        ("", "empty"),
        (json.dumps(example_json())[:3000], "cut-off"),
    ],
    ids=lambda value: value[:11],
)
def test_a_stand_in_for_tokenizer_json(finding, content, reason):
    with pytest.raises(Exception, match=r"expected value|EOF while parsing"):
        loaded(content)
    found = finding(RULE, "error", {"tokenizer.json": content})
    assert found.evidence == {"file": "tokenizer.json", "reason": reason}


def test_a_pointer_beside_a_sound_file_is_the_only_error(db, folder_of):
    with pytest.raises(RuntimeError):
        processor(LFS_POINTER.encode())
    found = db.check(folder_of(example_files("base") | {"tokenizer.model": LFS_POINTER}))
    assert [(f.rule, f.fix) for f in found if f.severity == "error"] == [(RULE, "Run `git lfs pull`.")]


def test_absent_merges(finding):
    found = finding(RULE, "error", {"vocab.json": byte_level_files()["vocab.json"]})
    assert found.evidence == {"file": "merges.txt", "reason": "absent"}


def test_merges_that_end_early_at_a_line_end(finding, findings):
    files = byte_level_files()
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN"
    pairs = [(a, b) for a in letters for b in letters if a + b not in files["vocab.json"]]
    merged = files["vocab.json"] | {a + b: i for i, (a, b) in enumerate(pairs, 384)}
    by_hand = files["vocab.json"] | {f"word-{a}{b}": i for i, (a, b) in enumerate(pairs, 384)}
    assert finding(RULE, "error", files | {"vocab.json": merged}).message.startswith("merges.txt is cut off")
    assert findings(RULE, files | {"vocab.json": by_hand}) == []


def test_ranks_named_tokenizer_model_and_a_pointer_for_weights_are_healthy(findings):
    assert findings(RULE, {"tokenizer.model": rank_file(), "model.safetensors": LFS_POINTER}) == []
