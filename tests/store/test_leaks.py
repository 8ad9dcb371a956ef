"""What must never leave a database: private revisions, closed repos, secrets in configs, and removed models."""

import json
import shutil
import sys
from datetime import timedelta

import duckdb
import pyarrow.parquet as pq
import pytest

import vocabdb
from tests.support import families
from tests.support.builders import column, example_files, rank_file, word_level, write
from tests.support.faults import faults
from tests.support.mock_hub import GOOD_TOKEN
from tests.support.ollama_models import go, model
from vocabdb.errors import SnapshotError
from vocabdb.store import tables

TOKENIZER = {"tokenizer.json": word_level(["a", "b"])}


def text_of(snapshot):
    return "".join(str(pq.read_table(file).to_pylist()) for file in snapshot.rglob("*.parquet"))


@pytest.fixture
def days_pass(monkeypatch):
    real = tables.now

    def advance(days):
        for name, module in list(sys.modules.items()):
            if name.startswith("vocabdb.") and hasattr(module, "now"):
                monkeypatch.setattr(module, "now", lambda: real() + timedelta(days=days))

    return advance


def test_a_private_revision_stays_private_under_a_public_repo_of_its_name(hub, hub_db, tmp_path, monkeypatch):
    hub.push("org/model", {"tokenizer.json": word_level(["SECRET", "b"])}, private=True)
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub_db.sync()
    del hub.repos["org/model"]
    hub.push("org/model", {})
    public = hub.push("org/model", TOKENIZER)
    hub_db.sync()
    assert len(hub_db.sql("FROM revisions")) == 2
    assert hub_db.publish(tmp_path / "snap").models == 1
    assert "SECRET" not in text_of(tmp_path / "snap") and public in text_of(tmp_path / "snap")


def test_a_commit_that_is_made_public_is_published_from_then_on(hub, hub_db, tmp_path, monkeypatch):
    first = hub.push("org/model", TOKENIZER, private=True)
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub_db.sync()
    hub.repos["org/model"].private = False
    hub_db.sync()
    hub.push("org/model", {"tokenizer.json": word_level(["c", "d"])})
    hub_db.sync()
    hub_db.publish(tmp_path / "snap")
    assert first in text_of(tmp_path / "snap")


@pytest.mark.parametrize("by_listing", [False, True])
def test_a_plain_sync_finds_that_a_repo_was_closed(hub, hub_db, tmp_path, days_pass, monkeypatch, by_listing):
    for name in ("open", "closed", "gated"):
        hub.push(f"org/{name}", TOKENIZER, age=timedelta(days=20))
    hub_db.sync(vocabdb.Scope(top=10))
    assert hub_db.publish(tmp_path / "snap").models == 3
    hub.repos["org/closed"].private = hub.repos["org/gated"].gated = True
    days_pass(8)
    with vocabdb.connect(hub_db.path, offline=True) as offline, pytest.raises(SnapshotError, match="again online"):
        offline.publish(tmp_path / "snap")
    if by_listing:
        monkeypatch.setattr("vocabdb.sync.access._MOST_ASKED", 1)
    hub.requests.clear()
    hub_db.sync(limit=0)
    assert hub.count("/api/models/org/open") == (not by_listing)
    assert hub_db.publish(tmp_path / "snap").withheld == {"deleted": 1, "gated": 1}
    assert "org/closed" not in text_of(tmp_path / "snap") and "org/gated" not in text_of(tmp_path / "snap")
    hub.requests.clear()
    hub_db.sync(limit=0)
    assert hub.count("/api/models/org/") == 0


def test_publish_itself_asks_about_a_repo_that_was_confirmed_over_a_day_ago(hub, hub_db, tmp_path, days_pass):
    for name in ("open", "closed", "moved"):
        hub.push(f"org/{name}", TOKENIZER)
    hub_db.sync()
    hub.requests.clear()
    assert (hub_db.publish(tmp_path / "snap").models, hub.count("")) == (3, 0)
    hub.repos["org/closed"].private = True
    hub.rename("org/moved", "org/elsewhere")
    days_pass(1.1)
    assert hub_db.publish(tmp_path / "snap").withheld == {"deleted": 1}
    assert "org/closed" not in text_of(tmp_path / "snap")
    hub.requests.clear()
    assert (hub_db.publish(tmp_path / "snap").models, hub.count("")) == (2, 0)
    assert [failure.source for failure in hub_db.sync().failures] == ["org/closed"]


def test_a_local_adapter_names_its_base_only_while_that_is_public(hub, hub_db, tmp_path, days_pass):
    for name, base in (("mine", "outputs/SECRET-sft"), ("other", "org/base")):
        files = TOKENIZER | {"adapter_config.json": {"base_model_name_or_path": base}}
        hub_db.ingest(write(tmp_path / name, files), name=name)
    hub.push("org/base", {"tokenizer.json": word_level(["c", "d"])})
    hub_db.sync()
    hub_db.publish(tmp_path / "snap", local=True)
    assert "SECRET" not in text_of(tmp_path / "snap")
    with vocabdb.connect(tmp_path / "theirs") as theirs:
        theirs.pull(tmp_path / "snap")
        assert column(theirs, "SELECT base_model FROM models WHERE source = 'path' ORDER BY model") == [
            None,
            "org/base",
        ]
    hub.repos["org/base"].private = True
    days_pass(2)
    hub_db.publish(tmp_path / "snap", local=True)
    assert "org/base" not in text_of(tmp_path / "snap")


SECRETS = {
    "notes": "trained from /home/SECRET/run",
    "endpoint": "https://me:SECRET@host/x",
    "SECRET_project": 7,
    "api_token": "SECRET",
    "auto_map": {"AutoModel": "SECRET/code--modeling.Model"},
    "text_config": {"_name_or_path": "file:///SECRET", "vocab_size": 512},
    "base_model_name_or_path": "s3://SECRET/base",
}


def test_only_the_keys_in_use_are_published(db, tmp_path):
    files = example_files("base")
    files["tokenizer_config.json"] = json.loads(files["tokenizer_config.json"]) | SECRETS
    files |= {"config.json": SECRETS, "adapter_config.json": SECRETS, "modules.json": [{"path": "SECRET"}]}
    broken = files | {"generation_config.json": '{"from": "/home/SECRET/x",}'}
    stray = families.configured(files, licence_token="SECRET")
    db.ingest(*(write(tmp_path / name, each) for name, each in {"a": files, "b": broken, "c": stray}.items()))
    assert db.publish(tmp_path / "snap", local=True).models == 2
    assert "SECRET" not in text_of(tmp_path / "snap")


def test_a_modelfile_is_published_without_its_paths_and_gives_the_same_prompt(db, tmp_path):
    folder = model(tmp_path / "model")
    lines = "# SECRET\nFROM /home/SECRET/model.gguf\nADAPTER /SECRET/a.gguf\nLICENSE SECRET\nSYSTEM Kind\n"
    db.ingest(write(folder, {"Modelfile": lines + go("{{ .System }}: {{ .Prompt }}")}))
    db.publish(tmp_path / "snap", local=True)
    assert "SECRET" not in text_of(tmp_path / "snap")
    with vocabdb.connect(tmp_path / "other", offline=True) as other:
        other.pull(tmp_path / "snap")
        assert other.prompt("model", [{"role": "user", "content": "Hi"}]).text == "Kind: Hi"


def test_a_pulled_config_gives_the_same_ids(db, tmp_path):
    files = {"tokenizer.tiktoken": rank_file(), "tokenizer_config.json": {"pat_str": r"\p{L}+|\s+|\S"}}
    db.ingest(write(tmp_path / "first", files))
    db.publish(tmp_path / "snap", local=True)
    with vocabdb.connect(tmp_path / "other", offline=True) as other:
        other.pull(tmp_path / "snap")
        stored = other.rows("SELECT details FROM _stored_readings WHERE format = 'config'")
        assert json.loads(json.loads(stored[0]["details"])["text"]) == files["tokenizer_config.json"]
        other.ingest(write(tmp_path / "second", files | {"tokenizer.tiktoken": rank_file([b"ab"])}))
        assert other.encode("second", "ab c") == [256, 32, 99]


def answers_of(database, name):
    found = [(each.rule, each.severity, each.message) for each in database.check(name, ignore=["unreachable-token"])]
    return found, database.encode(name, " It reads<s>, 2023")


@pytest.mark.slow
def test_the_keys_that_are_left_out_change_no_answer(db, tmp_path):
    folders = [write(tmp_path / name, fault.faulty) for name, fault in faults().items()]
    db.ingest(*folders)
    db.publish(tmp_path / "snap", local=True)
    with vocabdb.connect(tmp_path / "other", offline=True) as other:
        names = other.pull(tmp_path / "snap").added
        assert len(names) == len(folders)
        assert [answers_of(other, name) for name in names] == [answers_of(db, name) for name in names]


def test_leaving_out_local_deletes_nothing(db, cli, tmp_path):
    db.ingest(write(tmp_path / "mine", TOKENIZER))
    db.publish(tmp_path / "snap", local=True)
    before = text_of(tmp_path / "snap")
    ran = cli("publish", tmp_path / "snap")
    assert ran.code == 2 and "--local" in ran.err and text_of(tmp_path / "snap") == before


def test_an_export_holds_nothing_of_a_removed_model(hub, hub_db, tmp_path):
    hub.push("org/SECRET", {"tokenizer.json": word_level(["SECRET", "b"]), "chat_template.jinja": "SECRET"})
    hub_db.sync()
    hub_db.ingest(write(tmp_path / "SECRET-first", TOKENIZER))
    hub_db.ingest(write(tmp_path / "kept", TOKENIZER))
    hub_db.remove("org/SECRET", "SECRET-first")
    hub_db.export(tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as export:
        tables = [
            name for (name,) in export.execute("SELECT 'internal.' || table_name FROM duckdb_tables()").fetchall()
        ]
        assert [name for name in tables if "SECRET" in str(export.execute(f"FROM {name}").fetchall())] == []
        assert export.execute("SELECT model, count(*) FROM tokens GROUP BY ALL").fetchall() == [("kept", 2)]


def test_an_older_snapshot_withdraws_nothing_and_reopens_nothing(hub, hub_db, tmp_path):
    hub.push("org/first", TOKENIZER)
    hub_db.sync()
    hub_db.publish(tmp_path / "snap")
    shutil.copytree(tmp_path / "snap", tmp_path / "older")
    hub.push("org/second", TOKENIZER)
    hub.repos["org/first"].gated = True
    hub_db.sync()
    hub_db.publish(tmp_path / "snap")
    with vocabdb.connect(tmp_path / "other", offline=True) as other:
        other.pull(tmp_path / "older")
        assert other.pull(tmp_path / "snap").withdrawn == ["org/first"]
        assert other.pull(tmp_path / "older").withdrawn == []
        assert column(other, "SELECT model FROM models WHERE access = 'public'") == ["org/second"]
