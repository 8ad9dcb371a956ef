"""The layout of `check`: the verdict, the facts, and little else."""

from tests.support.builders import copy_example, tuples
from tests.support.sampling import sampled
from vocabdb_data import EXAMPLES


def test_a_sound_model_gets_its_facts_in_a_few_lines(cli, demo_db):
    assert cli("check", "example/base", db=demo_db).out.splitlines() == [
        "example/base (tokenizer.json, BPE, 512 ids): no faults found",
        "Read by: transformers 4 and 5, tokenizers, transformers.js, sentencepiece",
        "Has a chat template. Duplicates: 95 from byte fallback ('A' is 68 and 474). Missing bytes: none.",
        "Notes: duplicate-bytes, lone-token-loses-space, double-bos, assistant-mask (--notes)",
        "Not examined: a real load (--with), weights (--weights), its base (--against), tools and training (--use)",
    ]


def test_the_facts_carry_the_first_fault_of_the_demo(cli):
    lines = cli("check", EXAMPLES / "merges-as-pairs").out.splitlines()
    assert "tokenizers up to 0.19 (merges saved as pairs)" in lines[2]


def test_notes_are_printed_on_request_and_json_has_everything(cli):
    assert "note duplicate-bytes\n" in cli("check", EXAMPLES / "base", "--notes").out
    (model,) = cli("check", EXAMPLES / "base", "--by-model", "-f", "json").json
    assert "duplicate-bytes" in [found["rule"] for found in model["findings"]]
    assert {"reader": "sentencepiece", "status": "reads", "reason": None} in model["summary"]["readers"]


def test_a_finding_that_models_share_is_printed_once_before_a_closing_table(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, example in {"a": "added-words", "b": "added-words", "c": "base"}.items():
        copy_example(example, tmp_path / name)
    out = cli("check", "a", "b", "c").out
    assert (out.count("Hurts:"), "As in a: warning added-beyond-sentencepiece" in out) == (1, True)
    assert [" ".join(line.split()) for line in out.splitlines()[-5:]] == [
        "model verdict rules",
        "a 1 warning added-beyond-sentencepiece",
        "b 1 warning added-beyond-sentencepiece",
        "c no faults found",
        "3 models: 2 warnings",
    ]


def test_the_view_readers_has_the_same_facts(demo_db):
    query = """SELECT reader, status, reason FROM readers
        WHERE model = 'example/merges-as-pairs' AND reader IN ('tokenizers 0.19', 'tokenizers 0.20') ORDER BY ALL"""
    assert tuples(demo_db, query) == [
        ("tokenizers 0.19", "fails", "merges saved as pairs"),
        ("tokenizers 0.20", "reads", None),
    ]


def test_every_sound_model_of_the_corpus_gets_under_600_characters(cli, corpus_db):
    names = corpus_db.sql("SELECT model FROM models WHERE errors + warnings = 0")["model"].to_pylist()
    answers = [cli("check", name, db=corpus_db).out for name in sampled(sorted(names), 5)]
    assert [answer for answer in answers if len(answer) >= 600 or answer.count("\n") > 6] == []
