import random

import pytest

import vocabdb
from tests.support.builders import copy_example, example_json, with_added, word_level, write
from vocabdb_data import EXAMPLES
from vocabdb_ingest.model.parts import resemblance, sketch_of


def verdicts(matches):
    return {match.model: match.verdict for match in matches}


def test_an_unlabelled_file_is_identified(corpus, corpus_db):
    matches = corpus_db.similar(corpus / "tiktoken-r50k" / "r50k_base.tiktoken")
    found = verdicts(matches)
    assert (found["gguf-gpt-2"], found["olmo-fixture-old"], found["ft-gpt2-01"]) == (
        "same",
        "same",
        "extended",
    )
    assert found["roberta-base"] == "incompatible" and "llama2" not in found and matches[0].verdict == "same"


@pytest.mark.parametrize("target", ["llama2", "olmo-v1_5"])
def test_each_match_agrees_with_a_full_diff(corpus_db, target):
    matches = corpus_db.similar(target)[:6]
    diffs = [corpus_db.diff(target, match.model) for match in matches]
    assert [(m.verdict, m.shared) for m in matches] == [(d.verdict, d.shared) for d in diffs] != []


def test_one_vocabulary_in_two_formats_is_one_group(corpus_db):
    groups = {match.model: match.vocabulary for match in corpus_db.similar("llama1-7b")}
    assert groups["llama2"] == groups["gguf-llama-spm"] != groups["mistral-v1"]


def test_a_much_larger_extension_is_found(db, tmp_path):
    words = [f"w{i}" for i in range(4000)]
    db.ingest(write(tmp_path / "large", {"tokenizer.json": word_level(words)}))
    assert verdicts(db.similar(write(tmp_path / "small", {"tokenizer.json": word_level(words[:1000])}))) == {
        "large": "extended"
    }


def test_a_cut_is_announced(demo_db):
    notices = []
    with vocabdb.connect(demo_db.path, notify=notices.append) as database:
        assert len(database.similar("example/base", limit=1)) < len(database.similar("example/base", limit=0))
    assert len(notices) == 1 and "cut" in notices[0]


def test_the_draft_rule(db, tmp_path):
    def variant(name, document=None, **files):
        files = {f"{stem}.json": content for stem, content in files.items()}
        write(
            copy_example("base", tmp_path / "tree" / name),
            files | {"tokenizer.json": document or example_json("base")},
        )

    def swapped(first, second):
        document = example_json("base")
        names = list(document["model"]["vocab"])
        document["model"]["vocab"] |= {names[first]: second, names[second]: first}
        return document

    variant("within-128", with_added(example_json("base"), *(f"<{i}>" for i in range(128))))
    variant("past-128", with_added(example_json("base"), *(f"<{i}>" for i in range(129))))
    variant("padded-past-128", config={"vocab_size": 768})
    variant("differs-below-5", swapped(3, 4))
    variant("differs-at-5", swapped(4, 5))
    variant("no-bos", example_json("base") | {"post_processor": None})
    variant("other-eos", tokenizer_config={"eos_token": "<unk>"})
    db.ingest(tmp_path / "tree")
    assert set(verdicts(db.similar(EXAMPLES / "base", draft=True))) == {"within-128", "differs-below-5"}


@pytest.mark.parametrize("shared", [0, 2000, 5000, 8000])
def test_a_sketch_estimates_the_overlap(shared):
    import pyarrow as pa

    chance = random.Random(shared)
    values = [chance.randbytes(6) for _ in range(16_000 - shared)]
    estimate = resemblance(sketch_of(pa.array(values[:8000])), sketch_of(pa.array(values[-8000:])))
    assert estimate == pytest.approx(shared / len(values), abs=0.12)


def test_a_vocabulary_that_lies_among_anothers_special_ids_is_no_relative(db, tmp_path):
    large = word_level(["<a>", "<b>", "cat", "dog"])
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    large["added_tokens"] = [{"id": i, "content": name, **flags} for i, name in enumerate(["<a>", "<b>"])]
    small = write(tmp_path / "small", {"tokenizer.json": word_level(["cat", "dog"])})
    assert db.diff(small, write(tmp_path / "large", {"tokenizer.json": large})).verdict == "incompatible"
