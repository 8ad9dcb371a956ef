"""The findings on the corpus and on Hub models. VOCABDB_UPDATE_SNAPSHOTS=1 rewrites the snapshot."""

import os
from pathlib import Path

import pytest

import vocabdb
from tests.support.hub_fixtures import HUB_MODELS

SNAPSHOT = Path(__file__).with_name("corpus_findings.tsv")
# The rules that warn of a Hub model. None has an error.
WARNINGS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ["class-contradicts-file"],
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": ["special-id-mismatch"],
}


def test_the_stored_findings_equal_the_snapshot(corpus_db):
    rows = corpus_db.sql("SELECT model, severity, rule, message FROM findings").to_pylist()
    lines = sorted("\t".join(row.values()) for row in rows)
    if os.environ.get("VOCABDB_UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    assert lines == SNAPSHOT.read_text(encoding="utf-8").splitlines()


def test_only_the_yi_merge_and_a_model_that_no_release_loads_have_errors(corpus_db):
    rows = corpus_db.sql("SELECT DISTINCT model FROM findings WHERE severity = 'error' ORDER BY 1").to_pylist()
    assert rows == [{"model": "ft-yi-01"}, {"model": "llama1-7b"}]


@pytest.mark.parametrize("repo", HUB_MODELS)
def test_hub_models_have_no_error(real_hub, tmp_path, repo):
    with vocabdb.connect(tmp_path / "db") as database:
        found = database.check(repo, ignore=["unreachable-token"])
    serious = [(finding.severity, finding.rule) for finding in found if finding.severity != "note"]
    assert serious == [("warning", rule) for rule in WARNINGS.get(repo, ())]
