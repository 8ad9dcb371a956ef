"""Only our own files change, damage is never passed on, and repair keeps all that it can."""

import json
import shutil

import duckdb
import pytest

import vocabdb
from tests.support.builders import column
from vocabdb.errors import QueryError, StoreError
from vocabdb.store import manifest
from vocabdb.store.manifest import COPY_NAME, read_manifest
from vocabdb_data import EXAMPLES

pytestmark = pytest.mark.slow

VIEWS = ("tokens", "merges", "findings", "revisions", "special_tokens", "vocabularies", "find_token(' it')")


def contents(db):
    return {view: db.rows(f"FROM {view} ORDER BY ALL") for view in VIEWS}


def file_of(db, table):
    return db.path / "data" / read_manifest(db.path).files(table)[-1].name


def flip(path, position=40):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.fixture
def store(demo_db, tmp_path):
    with vocabdb.connect(shutil.copytree(demo_db.path, tmp_path / "db"), offline=True) as copy:
        yield copy


def test_a_folder_of_the_users_own_keeps_their_files(db):
    names = ["data/train-00000-of-00001-a09b74b3ef9c3b56.parquet", "writer.txt", "manifest.json.new"]
    (db.path / "data").mkdir(parents=True)
    for name in names:
        (db.path / name).write_text("mine")
    db.ingest(EXAMPLES / "byte-level")
    db.compact()
    assert [(db.path / name).read_text() for name in names] == ["mine"] * 3


@pytest.mark.parametrize(
    "query",
    [
        "WITH c AS (COPY (SELECT 1) TO '{}') SELECT 1",
        "PIVOT (WITH c AS (/**/copy(SELECT 1)to'{}') SELECT 1 AS a) ON a",
        "FROM \"json_execute_serialized_sql\" (json_serialize_sql('WITH c AS (COPY (SELECT 1) TO ''{}'') SELECT 1'))",
    ],
)
def test_no_select_overwrites_a_live_file(store, query):
    with pytest.raises(QueryError, match="single SELECT"):
        store.sql(query.format(file_of(store, "merges")))
    assert store.verify() == []


def test_pivot_and_harmless_words_run(demo_db):
    query = "PIVOT (SELECT model, severity FROM findings WHERE model = 'example/no-spaces') ON severity"
    assert demo_db.rows(query)[0]["error"] == demo_db.sql(query)["error"][0].as_py() == 2
    assert demo_db.rows("SELECT 'copy to' AS copy") == [{"copy": "copy to"}]


def test_nothing_rewrites_or_exports_a_damaged_file(store, tmp_path):
    flip(file_of(store, "vocab_tokens"))
    for action in (store.compact, lambda: store.export(tmp_path / "all.duckdb")):
        with pytest.raises(StoreError, match="is damaged"):
            action()
    assert len(store.verify()) == 1 and not (tmp_path / "all.duckdb").exists()


def test_no_flipped_bit_reaches_an_exported_table(db):
    db.ingest(EXAMPLES / "byte-level")
    path, right, refusals = file_of(db, "vocab_tokens"), db.token_bytes("byte-level"), 0
    for position in range(100, 2000, 190):
        flip(path, position)
        with vocabdb.connect(db.path) as fresh:
            try:
                assert fresh.token_bytes("byte-level") == right
            except vocabdb.VocabdbError:
                refusals += 1
        flip(path, position)
    assert refusals > 5


@pytest.mark.parametrize("loss", ["manifest", "both", "one digit"])
def test_a_lost_manifest_is_named_and_recovered(store, loss):
    store.remove("example/no-spaces")
    store.compact(grace=3600)
    before, path = contents(store), store.path / "manifest.json"
    if loss == "one digit":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"next_row_id": 1}))
    else:
        path.unlink()
    if loss == "both":
        (store.path / COPY_NAME).unlink()
    with pytest.raises(StoreError, match="verify --repair"):
        store.rows("FROM models")
    assert store.verify(repair=True) == [] and contents(store) == before
    assert store.ingest(EXAMPLES / "no-spaces").stored == ["no-spaces"]


@pytest.mark.parametrize("table", ["checks", "token_index", "vocabularies"])
def test_what_can_be_derived_costs_no_model(store, table):
    store.publish(store.path.with_name("snapshot"), local=True)  # which indexes a small store too
    before = contents(store)
    flip(file_of(store, table))
    assert [damage.models for damage in store.verify(repair=True)] == [{}]
    assert (contents(store), store.verify()) == (before, [])


def test_the_intact_parts_of_a_damaged_pack_are_kept(store):
    store.compact()
    flip(file_of(store, "vocab_tokens"), 300)
    (damage,) = store.verify(repair=True)
    kept = column(store, "SELECT model FROM models")
    assert 0 < len(damage.models) < 7 and len(kept) + len(damage.models) == 7
    assert all(store.token_bytes(name) == store.token_bytes(EXAMPLES / name.split("/")[1]) for name in kept)
    assert len(list((store.path / "vocabdb-damaged").iterdir())) == 1


def test_an_unreadable_file_is_left_alone(store, monkeypatch):
    path, real = file_of(store, "layers"), manifest.sha256_of

    def refuse(asked):
        if asked == path:
            raise PermissionError
        return real(asked)

    with monkeypatch.context() as patch:
        patch.setattr(manifest, "sha256_of", refuse)
        with pytest.raises(StoreError, match="may be intact"):
            store.verify(repair=True)
    assert store.verify() == []


def test_repair_brings_no_removed_model_back(store):
    store.remove("example/base")
    flip(file_of(store, "retired"))
    store.verify(repair=True)
    assert len(store.rows("FROM models")) == 6


def test_a_mistyped_db_replaces_no_export(cli, tmp_path):
    (tmp_path / "all.duckdb").write_text("good")
    codes = [cli(*command).code for command in (["export", "-o", tmp_path / "all.duckdb"], ["recheck"], ["ls"])]
    assert (codes, (tmp_path / "all.duckdb").read_text()) == ([2, 2, 0], "good")


def test_a_failed_query_leaves_the_output_file_as_it_was(cli, tmp_path):
    (tmp_path / "out.csv").write_text("good")
    late_error = "SELECT CASE WHEN range < 50000 THEN range ELSE error('late') END FROM range(60000)"
    assert cli("sql", late_error, "-o", tmp_path / "out.csv").code == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "good"}


def test_no_output_replaces_a_file_of_the_store(cli, store):
    assert cli("sql", "SELECT 1", "-o", file_of(store, "merges")).code == 2 and store.verify() == []


def test_an_old_log_is_not_replayed_into_an_export(store, tmp_path):
    store.export(tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as other:
        other.execute("PRAGMA disable_checkpoint_on_shutdown; DROP VIEW models")
    assert (tmp_path / "all.duckdb.wal").exists()
    store.export(tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as other:
        assert len(other.sql("FROM models")) == 7
