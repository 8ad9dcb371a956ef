"""A finding's evidence in words, and the excerpts that it names."""

import pytest

from vocabdb import Finding
from vocabdb_tui.screens.model.findings import evidence_lines


@pytest.mark.slow
def test_every_reported_case_has_evidence_in_words_and_an_excerpt(corpus, db):
    findings = 0
    for folder in sorted(path for path in (corpus.parent / "cases").glob("*/*") if path.is_dir())[::3]:
        for finding in db.check(folder):
            assert all(
                text.isprintable() and not text.startswith(('{"', "{'", "[{")) for _, text in evidence_lines(finding)
            )
            excerpts = db.excerpts(folder, finding)
            assert excerpts and all(max(each.marked, default=0) < len(each.lines) for each in excerpts), finding.rule
            findings += 1
    assert findings > 10


def test_the_stage_that_one_file_lacks_is_marked(demo_db):
    (finding,) = demo_db.check("example/no-spaces", select=["leading-space-mismatch"])
    marked = {
        each.title: [each.lines[n].split()[1] for n in each.marked]
        for each in demo_db.excerpts("example/no-spaces", finding)
    }
    assert marked["tokenizer.json: its stages"] == ["Prepend", "Strip"]
    assert marked["tokenizer.model: its stages"] == []


def test_the_key_that_gives_the_rows_is_marked(demo_db):
    (finding,) = demo_db.check("example/wrong-weights", select=["wrong-tokenizer"])
    excerpts = demo_db.excerpts("example/wrong-weights", finding)
    assert [each.lines[n].strip(" ,") for each in excerpts for n in each.marked] == ['"vocab_size": 65536']


def test_a_token_keeps_its_spelling_and_its_ids_their_order():
    finding = Finding("m", "r", "error", "", "", "", {"encoded_as": {"<end_of_turn>": [9, 3, 4, 3]}})
    assert [*evidence_lines(finding)] == [("encoded as", "<end_of_turn>: 9 3 4 3")]
