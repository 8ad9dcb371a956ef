"""rm, compact, verify and export."""

import json
import shutil

import duckdb
import pytest

import vocabdb
from tests.support.builders import column, copy_example, example_json, safetensors_bytes, with_added, word_level, write
from vocabdb.errors import StoreError, TargetError
from vocabdb.store.compaction import FAN_IN
from vocabdb.store.manifest import read_manifest
from vocabdb.store.tables import TABLES
from vocabdb.store.views import public_views
from vocabdb_data import EXAMPLES


def size_of(database):
    return sum(path.stat().st_size for path in database.path.rglob("*") if path.is_file())


def contents(query_to_arrow, *names):
    names = names or [name for name, view in public_views().items() if not view.parameters]
    return {name: query_to_arrow(f"FROM {name} ORDER BY ALL").to_pylist() for name in names}


@pytest.mark.slow
def test_compaction_changes_no_view(db, tmp_path):
    for example in ("base", "added-words", "byte-level"):
        db.ingest(EXAMPLES / example, name="one" if example != "byte-level" else "two")
    before = contents(db.sql)
    done = db.compact()
    assert contents(db.sql) == before and done.files_after < done.files_before


@pytest.mark.slow
def test_removing_a_model_frees_what_only_it_needed(db):
    db.ingest(EXAMPLES / "base", EXAMPLES / "added-words", EXAMPLES / "byte-level")
    kept = db.encode("added-words", "it reads <tool>")
    db.remove("base", "byte-level")
    assert column(db, "SELECT count(*) FROM vocab_tokens") == [2 * 509]
    db.compact()
    assert read_manifest(db.path).rows("vocab_tokens") == 2 * 509
    with vocabdb.connect(db.path) as fresh:
        assert fresh.encode("added-words", "it reads <tool>") == kept
    assert db.ingest(EXAMPLES / "byte-level").stored == ["byte-level"]
    assert len(db.rows("FROM tokens WHERE model = 'byte-level'")) == 384


def test_removing_the_latest_revision_brings_back_the_one_before(db):
    db.ingest(EXAMPLES / "base", name="m")
    db.ingest(EXAMPLES / "added-words", name="m")
    assert db.remove(f"m@{db.log('m')[0].revision}") == 1
    assert column(db, "SELECT vocab_size FROM models") == [512]


def test_a_mistyped_name_removes_nothing(db):
    db.demo()
    with pytest.raises(TargetError, match="Did you mean example/base"):
        db.remove("example/no-spaces", "example/bsae")
    assert len(db.rows("FROM models")) == 7


@pytest.mark.slow
def test_many_commits_leave_few_files(db, tmp_path):
    for night in range(30):
        db.ingest(write(tmp_path / f"m{night}", {"tokenizer.json": word_level(["a", f"night {night}"])}))
    assert max(map(len, read_manifest(db.path).tables.values())) < FAN_IN
    assert len(db.rows("FROM find_token('a')")) == 30


@pytest.mark.parametrize("model", ["llama2", "olmo-fixture-old", "whisper-large-v3", "deepseek-v3"])
def test_a_copy_with_two_added_tokens_adds_under_10_kb(corpus, db, tmp_path, model):
    db.ingest(corpus / model)
    db.compact()
    before = size_of(db)
    copy = shutil.copytree(corpus / model, tmp_path / "copy", copy_function=shutil.copyfile)
    write(copy, {"tokenizer.json": with_added(json.loads((copy / "tokenizer.json").read_bytes()), "<a>", "<b>")})
    assert db.ingest(copy).stored == ["copy"]
    db.compact()
    assert size_of(db) - before < 10_000


def test_the_store_is_under_two_thirds_of_the_files(corpus, db, tmp_path):
    files = list(corpus.glob("*/*tokenizer.json"))
    for file in files:
        write(tmp_path / "tree" / file.parent.name, {"tokenizer.json": file.read_bytes()})
    db.ingest(tmp_path / "tree")
    assert size_of(db) < sum(file.stat().st_size for file in files) * 2 / 3


_EMPTY_HERE = ("charsmaps", "charsmap_rules", "failures", "repos", "sightings", "retired")
_DAMAGEABLE = [name for name in TABLES if name not in _EMPTY_HERE]
_HARMLESS = ("readings", "runs", "vocabularies", "token_index", "checks", "weighings", "handlings")


@pytest.mark.slow
@pytest.mark.parametrize("table", _DAMAGEABLE)
def test_verify_names_the_models_and_repair_lets_them_be_ingested_again(db, tmp_path, monkeypatch, table):
    monkeypatch.setattr("vocabdb.store.writer.UNINDEXED_ROWS", 0)
    db.ingest(EXAMPLES / "byte-level")
    db.ingest(EXAMPLES / "base")
    db.weights("base", weights=write(tmp_path, {"rows": safetensors_bytes(512)}) / "rows")
    views = ("tokens", "merges", "findings", "chat_templates", "vocab_tokens", "text_handling")
    expected = contents(db.sql, *views)
    path = db.path / "data" / read_manifest(db.path).files(table)[-1].name
    path.unlink() if len(table) % 2 else path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    (damage,) = db.verify()
    assert (damage.file, list(damage.models)) == (f"data/{path.name}", [] if table in _HARMLESS else ["base"])
    db.verify(repair=True)
    assert db.verify() == [] and db.ingest(EXAMPLES / "base").failures == []
    assert contents(db.sql, *views) == expected
    assert len(db.rows("FROM find_token(' it')")) == 2


@pytest.mark.slow
def test_repair_after_losing_the_list_of_retired_rows(db):
    db.ingest(EXAMPLES / "base", name="m")
    db.ingest(EXAMPLES / "added-words", name="m")
    (db.path / "data" / read_manifest(db.path).files("retired")[0].name).unlink()
    db.verify(repair=True)
    assert (column(db, "SELECT vocab_size FROM models"), len(db.log("m"))) == ([515], 2)


def test_a_query_on_a_damaged_store_points_to_verify(cli, db):
    db.demo()
    for path in (db.path / "data").glob("vocab_tokens-*"):
        path.write_bytes(b"rubbish")
    with pytest.raises(StoreError, match="vocabdb verify"):
        db.sql("FROM tokens")
    ran = cli("verify")
    assert ran.code == 1 and "example/base" in ran.out


@pytest.mark.slow
def test_an_export_opens_alone_with_every_view(db, tmp_path):
    db.demo()
    db.export(tmp_path / "all.duckdb")
    expected = contents(db.sql)
    shutil.rmtree(db.path)
    with duckdb.connect(tmp_path / "all.duckdb", read_only=True) as other:
        assert contents(lambda query: other.sql(query).to_arrow_table()) == expected
        assert len(other.sql("FROM diff('example/base', 'example/added-words')").fetchall()) == 3
        assert len(other.sql("FROM find_token('<think>')").fetchall()) == 1


def test_the_tables_are_lossless(db, tmp_path):
    from vocabdb.store.reader import Reader
    from vocabdb.targets import Resolver

    folder = copy_example("no-spaces", tmp_path / "m")
    write(
        folder,
        {"added_tokens.json": {"<x>": 514}, "tokenizer.json": with_added(example_json("no-spaces"), "é")},
    )
    db.ingest(folder)
    resolver = Resolver(Reader(db.path), True, print)
    stored, parsed = resolver.one("m").model_files, resolver.one(folder).model_files
    assert stored.tokenizer.key == parsed.tokenizer.key and stored.tokenizer.tokens == parsed.tokenizer.tokens
    for part in ("config", "claims", "declarations", "templates", "embedding_rows"):
        assert getattr(stored, part) == getattr(parsed, part)


@pytest.mark.parametrize(("unindexed_rows", "indexed"), [(1, 6), (3, 4), (7, 0)])
def test_find_gives_each_token_once_whether_it_is_indexed_or_not(db, tmp_path, monkeypatch, unindexed_rows, indexed):
    monkeypatch.setattr("vocabdb.store.writer.UNINDEXED_ROWS", unindexed_rows)
    names = ["m0", "m1", "m2"]
    for name in names:
        db.ingest(write(tmp_path / name, {"tokenizer.json": word_level(["shared", name])}))
    assert sum(file.rows for file in read_manifest(db.path).files("token_index")) == indexed
    assert (sorted(column(db, "SELECT model FROM find_token('shared')")), db.verify()) == (names, [])
