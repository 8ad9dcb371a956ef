"""Verdicts and lists, on real releases and as properties."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vocabdb
from tests.support.builders import copy_example, example_json, with_added, word_level, write
from vocabdb_data import EXAMPLES

MIRRORED = {"extended": "reduced", "reduced": "extended"}


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ("olmo-fixture-old", "olmo-fixture-new", "same"),
        ("gguf-gpt-2", "tiktoken-r50k", "same"),
        ("gguf-llama-spm", "llama2", "same"),
        ("gguf-phi-3", "phi3-mini", "same"),
        ("rwkv-world", "rwkv-world-crlf", "same"),
        ("mistral-nemo", "mistral-tekken", "relabelled"),
        ("llama2", "ft-llama-01", "extended"),
        ("ft-llama-01", "llama2", "reduced"),
        ("rwkv-20b", "rwkv-world", "incompatible"),
    ],
)
def test_verdicts_on_the_corpus(corpus_db, a, b, verdict):
    assert corpus_db.diff(a, b).verdict == verdict


def test_a_gguf_is_the_same_as_its_hub_source(corpus_db, real_hub):
    with vocabdb.connect(corpus_db.path) as online:
        assert online.diff("gguf-bert-bge", "google-bert/bert-base-uncased").verdict == "same"


def test_a_shift_is_folded_into_one_run(corpus_db, cli):
    diff = corpus_db.diff("mistral-v1", "mistral-v3")
    assert (diff.verdict, diff.moved, [(s.offset, s.count) for s in diff.shifts]) == (
        "incompatible",
        31997,
        [(768, 31997)],
    )
    assert "31,997 tokens moved by +768" in cli("diff", "mistral-v1", "mistral-v3", db=corpus_db).out.splitlines()[0]


def test_renamed_control_slots(corpus_db):
    diff = corpus_db.diff("mistral-v3", "mistral-v7")
    assert (diff.verdict, diff.relabelled) == ("relabelled", 7)
    assert sum(change.change == "relabelled" for change in diff.tokens) == 7


def test_the_opening_sentence_warns_of_a_moved_end_of_text(corpus_db):
    diff = corpus_db.diff("olmo-v1_5", "olmo-pii-special")
    assert diff.verdict == "relabelled" and "'<|endoftext|>' changed its id from 50279 to 0" in diff.summary


@pytest.mark.parametrize("pair", [("gguf-gpt-2", "tiktoken-r50k"), ("olmo-fixture-old", "olmo-fixture-new")])
def test_another_format_or_spelling_is_no_difference(corpus_db, pair):
    assert not corpus_db.diff(*pair).differs


def test_what_a_format_cannot_express_is_not_recorded(corpus_db):
    diff = corpus_db.diff("gguf-gpt-2", "tiktoken-r50k")
    assert diff.merges == [] and "tiktoken-r50k" in diff.not_recorded["merges"]


def test_normalizer_rules_are_listed(corpus_db):
    changes = corpus_db.diff("t5-small", "llama2").normalizer_rules
    assert vocabdb.Change("ﬁ", "fi", None) in changes


@pytest.mark.parametrize("pair", [("rwkv-20b", "rwkv-world"), ("llama2", "mistral-v3"), ("gguf-phi-3", "llama2")])
def test_the_sql_macro_agrees(corpus_db, pair):
    diff = corpus_db.diff(*pair)
    counts = Counter(corpus_db.sql("SELECT change FROM diff(?, ?)", pair)["change"].to_pylist())
    assert counts == Counter(diff.counts) == Counter(change.change for change in diff.tokens)


def test_two_files_of_one_model(demo_db, db, tmp_path):
    folder = copy_example("no-spaces", tmp_path / "m")
    stored = demo_db.diff("example/no-spaces:tokenizer.model", "example/no-spaces:tokenizer.json")
    on_disk = db.diff(folder / "tokenizer.model", folder / "tokenizer.json")
    assert (stored.verdict, stored.relabelled, stored.moved) == ("relabelled", 0, 2)
    assert on_disk.tokens == stored.tokens and "hello" in [change.name for change in stored.behaviour]


def test_each_kind_of_change_is_listed(db, tmp_path):
    a, b = copy_example("base", tmp_path / "a"), copy_example("base", tmp_path / "b")
    document, config = example_json("base"), json.loads((a / "tokenizer_config.json").read_text())
    dropped = document["model"]["merges"].pop(0)
    document["normalizer"]["normalizers"].append({"type": "Replace", "pattern": {"String": "q"}, "content": "k"})
    document["added_tokens"][2]["rstrip"] = True
    document["truncation"] = {"max_length": 8, "strategy": "LongestFirst", "stride": 0}
    config |= {"eos_token": "<s>", "chat_template": config["chat_template"].replace(": ", "> ")}
    diff = db.diff(a, write(b, {"tokenizer.json": document, "tokenizer_config.json": config}), texts=["my q"])
    assert (diff.verdict, diff.differs) == ("same", True)
    assert diff.merges == [vocabdb.Change(dropped, 0, None)]
    assert [change.name for change in diff.pipeline] == ["normalizer", "truncation"]
    assert diff.normalizer_rules == [vocabdb.Change("q", None, "k")]
    assert [(c.name, c.a["id"], c.b["id"]) for c in diff.roles] == [("eos", 2, 1)]
    assert diff.flags == [vocabdb.Change("</s>", ["special"], ["special", "rstrip"])]
    assert "+{{ m.role }}> " in diff.template_diff
    assert "warning saved-truncation" in [change.name for change in diff.findings if change.a is None]
    assert diff.behaviour[0].name == "my q"


def test_reordered_merges_are_a_change(db, tmp_path):
    document = example_json()
    merges = document["model"]["merges"]
    merges[0], merges[1] = merges[1], merges[0]
    diff = db.diff(
        write(tmp_path / "a", {"tokenizer.json": example_json()}),
        write(tmp_path / "b", {"tokenizer.json": document}),
    )
    assert [(change.a, change.b) for change in diff.merges] == [(0, 1), (1, 0)]


def test_duplicates_pair_with_their_own_kind(db, tmp_path):
    def unigram(name, pieces):
        model = {"type": "Unigram", "vocab": [[piece, 0.0] for piece in pieces], "byte_fallback": True}
        return write(tmp_path / name, {"tokenizer.json": {"model": model}})

    diff = db.diff(unigram("a", ["<0x41>", "A", "x", "y"]), unigram("b", ["x", "y", "A", "<0x41>"]))
    assert [(c.id_a, c.id_b) for c in diff.tokens if c.bytes == b"A"] == [(0, 3), (1, 2)]


vocabularies = st.tuples(
    st.lists(st.sampled_from("abcde"), min_size=1, max_size=5, unique=True),
    st.lists(st.sampled_from(["<x>", "<y>", "<z>"]), max_size=3, unique=True),
)


def plain_verdict(a, b):
    """The definition, over (text, is ordinary) by id."""
    differing = [(x, y) for x, y in zip(a, b, strict=False) if x[0] != y[0]]
    if differing:
        return "incompatible" if any(x[1] and y[1] for x, y in differing) else "relabelled"
    return "same" if len(a) == len(b) else "extended" if len(b) > len(a) else "reduced"


@pytest.mark.slow
@settings(max_examples=25)
@given(vocabularies, vocabularies)
def test_a_diff_follows_the_definition_and_mirrors(first, second):
    with tempfile.TemporaryDirectory() as scratch, vocabdb.connect(scratch, offline=True) as database:
        a, b = (
            write(Path(scratch, name), {"tokenizer.json": with_added(word_level(words), *added)})
            for name, (words, added) in (("a", first), ("b", second))
        )
        forth, back, still = database.diff(a, b), database.diff(b, a), database.diff(a, a)
    sides = [[(w, True) for w in words] + [(w, False) for w in added] for words, added in (first, second)]
    assert (still.verdict, still.differs) == ("same", False)
    assert forth.verdict == plain_verdict(*sides) == MIRRORED.get(back.verdict, back.verdict)
    assert (forth.shared, forth.moved, forth.added, forth.removed) == (
        back.shared,
        back.moved,
        back.removed,
        back.added,
    )
    kept = forth.shared + sum(change.change == "relabelled" for change in forth.tokens)
    assert (kept + forth.removed, kept + forth.added) == tuple(map(len, sides))
    assert {(c.id_a, c.id_b) for c in forth.tokens} == {(c.id_b, c.id_a) for c in back.tokens}


@pytest.mark.parametrize("columns", ["*", "id_a", "count(*)"])
def test_the_sql_macro_refuses_an_unknown_model(demo_db, columns):
    with pytest.raises(vocabdb.VocabdbError, match="no stored model is named nope"):
        demo_db.sql(f"SELECT {columns} FROM diff('example/base', 'nope')")


def test_the_sql_macro_takes_revisions(db):
    db.ingest(EXAMPLES / "base", name="m")
    db.ingest(EXAMPLES / "added-words", name="m")
    assert len(db.sql("FROM diff(?, 'm')", [f"m@{db.log('m')[1].revision[:6]}"])) == 3
