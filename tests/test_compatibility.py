"""What earlier releases stored still opens.

tests/stores has the demo's examples as each format version stored them. Those archives never change.
tests/stores/snapshot-2.zip is a snapshot of format 2, with example/no-spaces and a misread tokenizer.json 2.0.
"""

import json
import re
import shutil
from pathlib import Path

import duckdb
import pytest

import vocabdb
from tests.support.builders import column
from vocabdb.store.manifest import FORMAT_VERSION
from vocabdb.store.views import public_views
from vocabdb_data import EXAMPLES
from vocabdb_ingest.model.parts import sketch_of


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stores") / f"format-{request.param}.zip", tmp_path / "old")
    with vocabdb.connect(tmp_path / "old", offline=True) as database:
        yield database


def test_an_old_store_opens_whole(old):
    sizes = {name: len(old.sql(f"FROM {name}")) for name, view in public_views().items() if not view.parameters}
    assert (sizes["models"], sizes["tokens"], sizes["duplicates"], sizes["runs"]) == (7, 3039, 285, 1)
    assert old.verify() == []
    assert old.encoding("example/base", "it reads é").round_trip
    assert [finding.rule for finding in old.check("example/wrong-weights")][:1] == ["wrong-tokenizer"]


@pytest.mark.slow
def test_an_old_store_takes_changes(old):
    old.ingest(EXAMPLES / "base", name="new")
    old.recheck(deep=True)
    old.compact()
    holders = column(old, "SELECT model FROM find_token('<s>') ORDER BY model")
    assert holders == ["example/added-words", "example/base", "example/no-spaces", "new"]


def test_stored_sketches_still_match_new_ones(old):
    tokens = old.sql("SELECT bytes FROM vocab_tokens JOIN models USING (vocab_hash) WHERE model = 'example/byte-level'")
    stored = "SELECT sketch FROM _stored_vocabularies JOIN models USING (vocab_hash) WHERE model = 'example/byte-level'"
    assert column(old, stored) == [list(sketch_of(tokens["bytes"]))]


@pytest.mark.parametrize("old", [1], indirect=True)
def test_an_upgrade_makes_no_revision(old):
    edited = ["example/added-words", "example/base", "example/no-spaces"]  # their config is not that of 0.1.0
    query = "SELECT model, revision, ingested_at FROM revisions WHERE model NOT IN ? ORDER BY model"
    before = old.rows(query, [edited])
    result = old.demo()
    assert (sorted(result.stored), len(result.skipped)) == (edited, 4)
    assert old.rows(query, [edited]) == before


@pytest.mark.slow
@pytest.mark.parametrize("old", [1], indirect=True)
def test_recheck_gives_new_findings_and_names_what_needs_the_files_again(old):
    old.recheck()
    found = old.rows("SELECT rule, evidence FROM findings WHERE model = 'example/base'")
    assert {"class-contradicts-file", "template-lacks-prompt"} <= {row["rule"] for row in found}
    assert [json.loads(row["evidence"])["rules"] for row in found if row["rule"] == "not-checked"] == [
        ["does-not-load"]
    ]
    old.demo()
    assert column(old, "SELECT model FROM findings WHERE rule = 'not-checked'") == []


@pytest.mark.parametrize("old", [1], indirect=True)
def test_stale_findings_say_so_until_recheck(old, cli):
    assert column(old, "SELECT DISTINCT is_stale FROM findings") == [True]
    assert "vocabdb recheck" in cli("sql", "who-else", "-p", "rule=id-gap", db=old).err
    assert len(old.recheck().stored) == 7
    assert (column(old, "SELECT DISTINCT is_stale FROM findings"), "recheck" in cli("ls", db=old).err) == (
        [False],
        False,
    )


def test_only_the_store_and_its_snapshots_name_its_tables():
    root = Path(__file__).parent.parent
    sources = [path for folder in ("vocabdb", "tui") for path in (root / folder).rglob("*.py")]
    naming = {p.relative_to(root).parts[1] for p in sources if re.search(r"(FROM|JOIN) _[a-z]", p.read_text("utf-8"))}
    assert naming == {"store", "snapshots"}


@pytest.mark.parametrize("old", ["2-with-repairs", 3], indirect=True)
def test_a_stored_repair_is_a_column_and_no_evidence(old):
    rows = old.rows("SELECT * FROM findings WHERE model = 'example/wrong-weights' AND rule = 'wrong-tokenizer'")
    found = vocabdb.Finding.from_row(rows[0])
    assert found.repair == "none" and found.why_none and found.evidence["rows"] and "repair" not in found.evidence


def test_an_old_store_survives_the_loss_of_its_manifest(old):
    before = old.rows("FROM findings ORDER BY ALL")
    for name in ("manifest.json", "vocabdb-manifest.bak"):
        (old.path / name).unlink(missing_ok=True)
    old.verify(repair=True)
    assert old.rows("FROM findings ORDER BY ALL") == before


def test_an_old_snapshot_is_pulled_and_published_over(db, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stores") / "snapshot-2.zip", snapshot := tmp_path / "snapshot")
    assert db.pull(snapshot).added == ["no-spaces", "version-2"]
    assert column(db, "SELECT repair FROM findings WHERE rule = 'files-disagree'") == ["choice"]
    with pytest.raises(vocabdb.VocabdbError, match="misread"):
        db.encode("version-2", "it")
    db.publish(snapshot, local=True)
    with vocabdb.connect(tmp_path / "other", offline=True) as other:
        assert len(other.pull(snapshot).added) == 2


def test_recheck_fills_in_the_traits_of_templates(old):
    query = "SELECT count(*) AS templates, count(loss_mask) AS studied FROM template_traits"
    (before,) = old.rows(query)
    old.recheck()
    assert (
        old.rows(query)
        == [{"templates": before["templates"], "studied": before["templates"]}]
        != [dict.fromkeys(before, 0)]
    )


def test_recheck_fills_in_what_format_4_added(old):
    old.recheck()
    assert column(old, "SELECT DISTINCT kind FROM duplicates") == ["byte fallback"]
    facts = "SELECT adds_bos, adds_eos, stop_ids, lost_characters FROM models WHERE model = 'example/base'"
    assert old.rows(facts) == [{"adds_bos": True, "adds_eos": False, "stop_ids": [2], "lost_characters": 0}]
    assert column(old, "SELECT count(*) FROM _stored_handlings WHERE recipe IS NOT NULL") == [7]


def test_the_statements_of_schema_open_an_old_store(old):
    with duckdb.connect() as client:
        client.execute(old.schema_sql())
        for view in ("findings", "models", "template_traits", "find_token('<s>')"):
            assert len(client.execute(f"FROM {view}").fetchall()) == len(old.sql(f"FROM {view}"))
