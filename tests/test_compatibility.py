"""What earlier releases stored and offered keeps working.

tests/stores has the demo's examples as each format version stored them. Those archives never change.
"""

import shutil
from pathlib import Path

import pytest

import vocabdb
from tests.support.builders import column
from vocabdb.store.manifest import FORMAT_VERSION
from vocabdb.views import public_views
from vocabdb_data import EXAMPLES
from vocabdb_ingest.model.sketch import sketch_of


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
