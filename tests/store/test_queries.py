"""The public SQL surface, and what no query may do."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.builders import column
from vocabdb.errors import QueryError
from vocabdb.store.manifest import read_manifest
from vocabdb.store.views import public_views
from vocabdb_data import EXAMPLES, saved_queries

TOKEN_COLUMNS = "id token bytes text kind score script"
CONTRACT = {
    "models": "model source revision format algorithm vocab_size embedding_rows exact_bytes vocab_hash "
    "base_model downloads",
    "revisions": "model revision modified_at ingested_at vocab_hash",
    "files": "model revision file format size sha256 is_primary",
    "tokens": f"model {TOKEN_COLUMNS}",
    "file_tokens": f"model revision file {TOKEN_COLUMNS}",
    "vocab_tokens": f"vocab_hash {TOKEN_COLUMNS}",
    "merges": "model rank left_token right_token result",
    "added_tokens": "model id declared_id token special normalized lstrip rstrip single_word declared_in",
    "special_tokens": "model role token id claimed_by",
    "pipeline": "model stage position type config",
    "normalizer_rules": "model source target",
    "chat_templates": "model name template",
    "duplicates": "model bytes ids",
    "missing_bytes": "model byte in_utf8 effect",
    "findings": "model rule severity message fix evidence",
    "runs": "run command started_at finished_at stored skipped failed",
    "failures": "run source file reason message",
}


@pytest.mark.slow
@pytest.mark.parametrize("view", CONTRACT)
def test_a_view_keeps_its_columns_whether_or_not_it_has_rows(db, demo_db, view):
    empty, filled = db.sql(f"FROM {view}"), demo_db.sql(f"FROM {view}")
    assert set(CONTRACT[view].split()) <= set(filled.column_names)
    assert (empty.schema, len(empty)) == (filled.schema, 0)
    assert len(filled) > 0 or view == "failures"


def test_every_view_and_column_is_described(db):
    columns = db.schema()
    assert {entry.view for entry in columns} == set(public_views())
    assert all(entry.description for entry in columns) and all(v.description for v in public_views().values())


@pytest.mark.parametrize("name", saved_queries())
def test_a_saved_query_runs(demo_db, name):
    query = saved_queries()[name]
    values = {"model": "example/base", "rule": "duplicate-bytes", "family": "Llama", "text": "12345"}
    assert demo_db.sql(query, {key: value for key, value in values.items() if f"${key}" in query}).column_names


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{root}/data/new.parquet'",
        "SELECT 1; COPY (SELECT 1) TO '{root}/data/new.parquet'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{root}/data/new.parquet'",
        "FROM query('COPY (SELECT 1) TO ''{root}/data/new.parquet''')",
        "SELECT enable_logging(storage := 'file', storage_path := '{root}/data/log')",
        "FROM enable_logging(storage = 'file', storage_path = '{root}/data/log')",
        "FROM enable_profiling(format := 'json', save_location := '{root}/data/new.json')",
        "DROP VIEW models",
        "SET enable_external_access = true",
        "INSTALL httpfs",
        "ATTACH '{root}/data/new.duckdb'",
        "FROM read_text('{root}/../secret.txt')",
    ],
)
def test_no_query_changes_the_store_or_reads_outside_it(db, tmp_path, query):
    db.ingest(EXAMPLES / "byte-level")
    (tmp_path / "secret.txt").write_text("secret")
    before = sorted(db.path.rglob("*"))
    with pytest.raises(QueryError):
        db.sql(query.format(root=db.path))
    assert len(db.rows("FROM models")) == 1 and sorted(db.path.rglob("*")) == before


@pytest.mark.parametrize(("query", "hint"), [("FROM tokns", "tokens"), ("SELECT vocab_sise FROM models", "vocab_size")])
def test_a_mistyped_name_gets_suggestions(demo_db, query, hint):
    with pytest.raises(QueryError, match=hint):
        demo_db.sql(query)


def test_catalog_queries_and_explain_work(demo_db):
    assert "models" in column(demo_db, "SHOW TABLES")
    assert demo_db.rows("EXPLAIN FROM models") and demo_db.rows("SUMMARIZE models")
    assert len(demo_db.sql("EXPLAIN FROM models")) and len(demo_db.sql("-- note\nSELECT now();"))


def test_a_query_can_be_cancelled(db):
    thread_ids = []

    def endless():
        thread_ids.append(threading.get_ident())
        db.rows("SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(endless)
        while not running.done():
            db.interrupt(thread_ids[0] if thread_ids else 0)
    with pytest.raises(QueryError, match="cancelled"):
        running.result()


@pytest.mark.parametrize(
    ("table", "view"),
    [("vocab_tokens", "tokens"), ("merges", "merges"), ("revisions", "models"), ("token_index", "find_token(' it')")],
)
def test_a_flipped_bit_never_gives_rows(cli, demo_db, tmp_path, table, view):
    root = shutil.copytree(demo_db.path, tmp_path / "db")
    assert cli("publish", tmp_path / "snapshot", "--local").code == 0  # which builds the index
    path = root / "data" / read_manifest(root).files(table)[-1].name
    content = path.read_bytes()
    for bit in random.Random(0).sample(range(len(content) * 8), 10):
        path.write_bytes(bytes(byte ^ (n == bit // 8) << bit % 8 for n, byte in enumerate(content)))
        ran = cli("sql", f"FROM {view}")
        assert (ran.code, ran.out, "vocabdb verify" in ran.err) == (2, "", True)
    assert cli("sql", "FROM runs").code == 0


def test_each_sync_verifies_the_next_share_of_a_large_store(cli, hub, demo_db, tmp_path, monkeypatch):
    root = shutil.copytree(demo_db.path, tmp_path / "db")
    manifest = read_manifest(root)
    monkeypatch.setattr("vocabdb.store.integrity.QUERY_BYTES", 0)
    monkeypatch.setattr("vocabdb.store.integrity.NIGHT_BYTES", sum(file.size for file in manifest.all_files()) // 4)
    assert cli("sync", online=True).code == 0
    first = read_manifest(root).state["last_verified"]
    assert first < max(file.name for file in manifest.all_files())
    with (root / "data" / manifest.files("merges")[0].name).open("ab") as file:
        file.write(b"!")
    codes = [cli("sync", "--report", tmp_path / "night.md", online=True).code for _ in range(6)]
    assert codes == sorted(codes) and codes[-1] == 2
    assert "is damaged" in (tmp_path / "night.md").read_text(encoding="utf-8")
