"""`publish` and `pull`."""

import json
import re
import shutil
import subprocess
import threading
import time

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vocabdb
from tests.support.builders import column, example_files, example_json, with_added, word_level, write
from tests.support.command import VOCABDB
from tests.support.mock_hub import GOOD_TOKEN
from tests.support.snapshots import forge_index, forge_table, plain_server, view_digests
from tests.sync.test_nights import DAY, INFO_CALLS, models
from vocabdb.errors import SnapshotError


@pytest.fixture(scope="module")
def published(demo_db, tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    with vocabdb.connect(shutil.copytree(demo_db.path, root / "db"), offline=True) as copy:
        copy.publish(root / "snapshot", local=True)
    return root / "snapshot"


@pytest.fixture
def snapshot(published, tmp_path):
    return shutil.copytree(published, tmp_path / "snapshot")


@pytest.fixture
def reader(tmp_path):
    with vocabdb.connect(tmp_path / "reader") as database:
        yield database


def add_words(database, folder, words, name="mine"):
    database.ingest(write(folder, {"tokenizer.json": word_level(words)}), name=name)


def data_files(folder):
    return {path: path.read_bytes() for path in folder.glob("data/*/*")}


def test_a_pull_gives_equal_rows_and_keeps_the_users_models(db, demo_db, snapshot, tmp_path):
    add_words(db, tmp_path / "mine", ["a", "b"])
    names = models(demo_db)
    with plain_server(snapshot) as url:
        assert db.pull(url).added == names
        again = db.pull(url)
    assert (again.added, again.unchanged, again.bytes) == ([], len(names), 0)
    assert view_digests(db, names) == view_digests(demo_db, names)
    assert (db.token_bytes("mine"), db.verify()) == ([b"a", b"b"], [])


@pytest.mark.slow
def test_the_corpus_goes_through_a_web_server_and_a_fine_tune_moves_little(corpus, corpus_db, reader, tmp_path):
    add_words(reader, tmp_path / "mine", ["mine", "alone"])
    tuned = with_added(json.loads((corpus / "llama2" / "tokenizer.json").read_bytes()), "<tuned>")
    folder, names = tmp_path / "site", models(corpus_db)
    copy = shutil.copytree(corpus_db.path, tmp_path / "publisher")
    with vocabdb.connect(copy, offline=True) as publisher, plain_server(folder) as url:
        publisher.publish(folder, local=True)
        first, before = reader.pull(url), data_files(folder)
        assert view_digests(reader, names) == view_digests(publisher, names)
        publisher.ingest(write(tmp_path / "tuned", {"tokenizer.json": tuned}))
        publisher.publish(folder, local=True)
        second = reader.pull(url)
    assert second.added == ["tuned"] and 0 < second.bytes < first.bytes * 0.05
    assert before.items() <= data_files(folder).items() and reader.verify() == []


@pytest.mark.slow
def test_a_snapshot_holds_nothing_private(hub, hub_db, reader, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    for name, facts in {"open": {}, "gated": {"gated": True}, "private": {"private": True}, "closed": {}}.items():
        hub.push(f"org/{name}-repo", {"tokenizer.json": word_level([f"{name}-word"])}, **facts)
    hub_db.sync()
    add_words(hub_db, tmp_path / "local-folder", ["local-word"])
    add_words(hub_db, tmp_path / "removed", ["removed-word"], name="removed-model")
    hub_db.publish(tmp_path / "site", local=True)
    hub_db.remove("removed-model")
    hub.repos["org/closed-repo"].gated = True
    hub_db.sync()

    def everything():
        return published_text(tmp_path / "site")

    secrets = rf"(gated|private|closed|removed)-(repo|word|model)|{GOOD_TOKEN}|{re.escape(str(tmp_path))}"
    hub_db.publish(tmp_path / "site", local=True)
    assert "local-word" in everything() and re.findall(secrets, everything()) == []
    hub_db.publish(tmp_path / "public")
    assert re.findall(f"{secrets}|local-word", published_text(tmp_path / "public")) == []
    assert reader.pull(tmp_path / "public").added == ["org/open-repo"]


def test_a_name_that_both_have_keeps_the_users_model(db, cli, snapshot, tmp_path):
    add_words(db, tmp_path / "mine", ["a", "b"], name="example/base")
    assert "stored as snapshot:example/base" in cli("pull", snapshot).err
    assert (db.token_bytes("example/base"), len(db.token_bytes("snapshot:example/base"))) == ([b"a", b"b"], 512)
    assert db.pull(snapshot).added == []


def test_a_pull_brings_back_what_was_removed(db, demo_db, snapshot):
    db.pull(snapshot)
    db.remove("example/byte-level", "example/merges-as-pairs", "example/dropped-bytes")
    db.compact()
    assert len(db.pull(snapshot).added) == 3
    assert view_digests(db, models(demo_db)) == view_digests(demo_db, models(demo_db))


def test_a_pulled_model_says_that_its_files_are_elsewhere(db, cli, snapshot, tmp_path):
    db.pull(snapshot)
    assert "a snapshot holds none" in cli("fix", "example/no-spaces", "--into", tmp_path / "out").err


def _flip(folder):
    path = next(folder.glob("data/vocab_tokens/*"))
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))


def _set(name, value):
    def change(rows):
        field = rows.schema.field(name)
        return rows.set_column(rows.schema.get_field_index(name), field, pa.array([value] * len(rows), field.type))

    return change


def _name_a_parent_folder(rows):
    changed = [row | {"files": [file | {"file": "../x"} for file in row["files"]]} for row in rows.to_pylist()]
    return pa.Table.from_pylist(changed, rows.schema)


DAMAGE = {
    "does not match its size and hash": _flip,
    "is missing": lambda folder: next(folder.glob("data/merges/*")).unlink(),
    "is not JSON": lambda folder: (folder / "snapshot.json").write_text("<html>"),
    "upgrade vocabdb": lambda folder: forge_index(folder, lambda index: index.update(format_version=99)),
    "which no snapshot has": lambda folder: forge_index(folder, lambda i: i["files"][0].update(path="../db/x")),
    "past the limit": lambda folder: forge_index(folder, lambda index: index["files"][0].update(size=1 << 40)),
    "does not have the columns": lambda folder: forge_table(folder, "layers", lambda rows: rows.drop(["kind"])),
    "a row of `revisions`": lambda folder: forge_table(folder, "revisions", _set("origin", "/home/someone")),
    "a row of `bundles`": lambda folder: forge_table(folder, "bundles", _name_a_parent_folder),
    "contradict each other": lambda folder: forge_table(folder, "revisions", _set("model", "same")),
    "lacks a row of `tokenizers`": lambda folder: forge_table(folder, "tokenizers", lambda rows: rows[1:]),
    "too few or too many": lambda folder: forge_table(folder, "vocab_tokens", lambda rows: rows[1:]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_snapshot_is_refused_whole(db, snapshot, tmp_path, message):
    add_words(db, tmp_path / "mine", ["a", "b"])
    DAMAGE[message](snapshot)
    with pytest.raises(SnapshotError, match=message):
        db.pull(snapshot)
    assert (models(db), db.verify()) == (["mine"], [])


@pytest.mark.slow
def test_a_killed_pull_commits_nothing_and_the_next_carries_on(hub, reader, demo_db, snapshot):
    hub.folders["/site/"] = snapshot
    is_killed = threading.Event()
    hub.fail("/data/merges/", is_killed)
    size = next(snapshot.glob("data/vocab_tokens/*")).stat().st_size

    def has_whole_tokens():
        return any(path.stat().st_size == size for path in reader.path.glob("vocabdb-pull/*/vocab_tokens-*"))

    with subprocess.Popen([*VOCABDB, "--db", reader.path, "pull", f"{hub.url}/site"]) as process:
        while not (hub.count("/data/merges/") and has_whole_tokens()):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    is_killed.set()
    assert models(reader) == []
    half = next(reader.path.glob("vocabdb-pull/*/vocab_tokens-*"))
    whole = half.read_bytes()
    half.write_bytes(whole[:1000])
    hub.requests.clear()
    pulled = reader.pull(f"{hub.url}/site")
    assert hub.count("/data/(revisions|bundles)/") == 0 and pulled.bytes < sum(map(len, data_files(snapshot).values()))
    assert view_digests(reader, models(demo_db)) == view_digests(demo_db, models(demo_db))


def test_the_token_goes_to_a_hub_dataset_and_to_no_other_server(hub, hub_db, snapshot, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub.folders = dict.fromkeys(["/site/", "/datasets/org/vocabs/resolve/main/"], snapshot)
    assert hub_db.pull(f"{hub.url}/site/").added and hub.tokens_seen == set()
    assert hub_db.pull("org/vocabs").unchanged and hub.tokens_seen == {GOOD_TOKEN}


@pytest.mark.slow
def test_sync_carries_on_where_the_snapshot_ends(hub, hub_db, reader, tmp_path):
    hub.push("org/first", example_files("base"), age=9 * DAY)
    hub_db.sync(vocabdb.Scope(backfill=True))
    hub_db.publish(tmp_path / "site")
    reader.pull(tmp_path / "site")
    hub.push("org/gap", {"tokenizer.json": example_json()}, age=5 * DAY)
    hub.requests.clear()
    reader.sync()
    assert (models(reader), hub.count(INFO_CALLS)) == (["org/first", "org/gap"], 1)


def test_a_second_pull_brings_new_revisions(hub, hub_db, reader, tmp_path):
    for token in ("<a>", "<b>"):
        hub.push("org/m", {"tokenizer.json": with_added(example_json(), token)})
        hub_db.sync()
        hub_db.publish(tmp_path / "site")
        pulled = reader.pull(tmp_path / "site")
    assert pulled.updated == ["org/m"] and reader.token_bytes("org/m")[-1] == b"<b>"
    assert column(reader, "SELECT count(*) FROM revisions") == [2]


def test_the_cards_queries_run_in_plain_duckdb(snapshot, monkeypatch):
    monkeypatch.chdir(snapshot)
    queries = re.findall(r"```sql\n(.*?)```", (snapshot / "README.md").read_text(), re.DOTALL)
    assert [bool(duckdb.connect().execute(query).fetchall()) for query in queries] == [True] * 4


def published_text(folder):
    rows = (str(pq.read_table(path).to_pylist()) for path in data_files(folder))
    return "".join([*rows, *(path.read_text() for path in folder.glob("*.*"))])


@pytest.mark.slow
def test_what_is_left_out_leaves_no_name_and_can_still_be_fetched(hub, hub_db, reader, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub.push("secretco/base", {"tokenizer.json": word_level(["a"])}, private=True)
    hub.push("org/adapter", {"adapter_config.json": {}}, base_model="secretco/base")
    hub.push("org/removed", {"tokenizer.json": word_level(["b"])})
    hub.push("org/kept", {"tokenizer.json": word_level(["c"])})
    hub_db.sync()
    hub_db.sync(vocabdb.Scope(author="secretco"))
    hub_db.remove("org/removed")
    hub_db.publish(tmp_path / "site")
    assert re.findall("secretco|org/removed", published_text(tmp_path / "site")) == []
    assert reader.pull(tmp_path / "site").added == ["org/kept"]
    reader.sync()
    assert models(reader) == ["org/adapter", "org/kept", "org/removed", "secretco/base"]


def test_publishing_says_what_left_and_spares_a_strangers_snapshot(db, cli, snapshot, tmp_path):
    add_words(db, tmp_path / "mine", ["a", "b"])
    before = data_files(snapshot)
    with pytest.raises(SnapshotError, match="another database's snapshot"):
        db.publish(snapshot, local=True)
    assert data_files(snapshot) == before
    db.publish(tmp_path / "own", local=True)
    db.remove("mine")
    assert "1 model of the earlier snapshot" in cli("publish", tmp_path / "own").err


def test_a_pull_names_what_the_snapshot_has_dropped(hub, hub_db, reader, tmp_path):
    for name in "ab":
        hub.push(f"org/{name}", {"tokenizer.json": word_level([name])})
    hub_db.sync()
    hub_db.publish(tmp_path / "site")
    assert reader.pull(tmp_path / "site").withdrawn == []
    hub_db.remove("org/a")
    hub_db.publish(tmp_path / "site")
    assert (reader.pull(tmp_path / "site").withdrawn, models(reader)) == (["org/a"], ["org/a", "org/b"])


def test_ones_own_model_does_not_come_back_as_a_strangers(db, reader, tmp_path):
    add_words(db, tmp_path / "mine", ["a", "b"])
    add_words(reader, tmp_path / "theirs", ["c", "d"])
    db.publish(tmp_path / "there", local=True)
    reader.pull(tmp_path / "there")
    reader.publish(tmp_path / "back", local=True)
    db.pull(tmp_path / "back")
    assert sorted(map(db.token_bytes, models(db))) == [[b"a", b"b"], [b"c", b"d"]]
