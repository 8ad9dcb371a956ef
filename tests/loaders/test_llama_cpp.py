"""GGUFs of each kind, with llama.cpp as the judge."""

import re

import pytest

from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import example_json, with_added, write, write_gguf
from tests.support.families import converted
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_ingest.model.spelling import BYTE_CHARACTERS

TEXT = "\n".join(sample_texts(["<|im_end|>", "<s>"]))
# The tested build has not yet the later one's pattern for these.
_CHANGED_SINCE = ("pixtral",)


def errors_for(db, path, llama):
    return [found.rule for found in db.check(path, libraries=[llama.library]) if found.severity == "error"]


@pytest.mark.parametrize("name", [name for name, pre in llama_cpp().pre.items() if name not in _CHANGED_SINCE])
def test_each_pre_splits_as_listed_or_is_refused_as_listed(db, llama, tmp_path, name):
    pre, path = llama_cpp().pre[name], tmp_path / "model.gguf"
    if pre.marks_spaces:
        model = example_json("base")["model"]
        types = [3] * 3 + [6] * 256 + [1] * (len(model["vocab"]) - 259)
        write_gguf(path, list(model["vocab"]), "gpt2", types, model["merges"], name, bos=1)
    else:
        converted(families.chat(), path, name)
    theirs = llama.ids(path, TEXT, special=True)
    refusals = db.check(path, libraries=[llama.library], select=["does-not-load"])
    assert [found.severity for found in refusals] == ["error"] * (theirs is None)
    if theirs is not None and pre.patterns:
        assert db.encode(path, TEXT, library=llama.library) == theirs


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"tokens": ["a", "b", "a"]}, "repeated-token"),
        ({"model": "gpt2", "pre": "gpt-2"}, "does-not-load"),
        ({"model": "gpt2", "pre": "novel", "merges": ["a b"]}, "does-not-load"),
        ({"model": "novel"}, "does-not-load"),
    ],
)
def test_refusals(db, llama, tmp_path, options, rule):
    path = write_gguf(tmp_path / "model.gguf", **{"tokens": ["a", "b", "ab"]} | options)
    assert llama.ids(path, "a") is None
    assert rule in errors_for(db, path, llama)


def test_repairs(db, llama, tmp_path):
    """No id keys, byte pieces and a stop name typed NORMAL, spare scores, and two empty tokens."""
    pieces = list(example_json("base")["model"]["vocab"])
    tokens = [*pieces, "<|im_end|>", "", ""]
    scores = {"ggml.scores": [-float(i) for i in range(len(tokens) + 5)]}
    path = write_gguf(tmp_path / "model.gguf", tokens, types=[2, 3, 3] + [1] * (len(tokens) - 3), keys=scores)
    assert db.encode(path, TEXT) == llama.ids(path, TEXT, special=True)
    assert errors_for(db, path, llama) == []


def test_bert_has_default_ids_and_no_limit_on_a_word(db, llama, tmp_path):
    tokens = [*(f"[unused{i}]" for i in range(100)), "[UNK]", "[CLS]", "[SEP]", "[MASK]", "▁a", "a"]
    path = write_gguf(tmp_path / "model.gguf", tokens, "bert", [1] * 100 + [3] * 4 + [1, 1])
    assert db.encode(path, "a" * 150) == llama.ids(path, "a" * 150, special=True)


def test_equal_scores_give_the_ids_of_the_example(db, llama, tmp_path):
    path, right = (
        converted(families.llama(), tmp_path / "a.gguf", scores=[0.0] * 512),
        converted(families.llama(), tmp_path / "b.gguf"),
    )
    evidence = db.check(path, select=["split-rule-differs"])[0].evidence
    assert [llama.ids(each, evidence["text"]) for each in (path, right)] == [
        evidence["file_ids"],
        evidence["expected_ids"],
    ]


def test_the_offered_pre_and_the_retyped_marker_cure(db, llama, tmp_path):
    files = families.chat()
    db.ingest(write(tmp_path / "source", files))
    wrong = converted(files, tmp_path / "wrong.gguf", "gpt-2", {"<|im_start|>": 1})
    marker, pattern = (found.evidence for found in db.check(wrong) if found.severity != "note")
    right = converted(files, tmp_path / "right.gguf", pattern["right_pre"])
    assert [llama.ids(each, pattern["text"]) for each in (wrong, right)] == [
        pattern["file_ids"],
        pattern["expected_ids"],
    ]
    assert [llama.ids(each, "<|im_start|>") for each in (wrong, right)] == [
        marker["encoded_as"]["<|im_start|>"],
        marker["ids"],
    ]


@pytest.mark.parametrize(
    "names", ["<|eot_id|> <|eom_id|> <eos> <|fim_pad|> <|other|>", "<|end|> <|return|> <|call|> </s>"]
)
def test_the_stop_ids_are_those_that_it_prints(db, llama, tmp_path, names):
    files = families.chat()
    files["tokenizer.json"] = with_added(files["tokenizer.json"], *names.split(), special=True)
    path = converted(files, tmp_path / "model.gguf")
    printed = llama.run(path, "a").stderr.decode().partition("printing all EOG tokens")[2]
    listed = dict(re.findall(r"- (\d+) \('(.*)'\)", printed))
    kept = [int(token_id) for token_id, name in listed.items() if f"removing '{name}'" not in printed]
    assert db.prompt(path).stops == {"llama.cpp": sorted(kept)}


def test_the_tilde_is_no_symbol_in_the_tested_build(db, llama, tmp_path):
    tokens = [*BYTE_CHARACTERS.values(), "~Ċ", "$Ċ"]
    path = write_gguf(tmp_path / "model.gguf", tokens, "gpt2", merges=["~ Ċ", "$ Ċ"], pre="deepseek-v3")
    assert db.encode(path, "~\n$\n", False) == [256, 257]
    assert db.encode(path, "~\n$\n", False, library=llama.library) == llama.ids(path, "~\n$\n") != [256, 257]
