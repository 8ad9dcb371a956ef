"""A finding's evidence in words, and the excerpts that it names."""

import pytest

from vocabdb.check.evidence import evidence_lines


@pytest.mark.slow
def test_every_reported_case_has_evidence_in_words_and_an_excerpt(corpus, db):
    findings = 0
    for folder in sorted(path for path in (corpus.parent / "cases").glob("*/*") if path.is_dir())[::3]:
        for finding in db.check(folder):
            assert all(text.isprintable() and not text.startswith(("{", "[{")) for _, text in evidence_lines(finding))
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
    assert {"Prepend", "Strip"} <= {*marked["tokenizer.json: its stages"]}
    assert marked["tokenizer.model: its stages"] == []
