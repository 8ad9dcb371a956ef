"""Hub ids as sources and targets, against the mock."""

from datetime import timedelta

import pytest

from tests.support.builders import (
    column,
    example_files,
    example_json,
    safetensors_bytes,
    with_added,
    write_gguf,
)
from tests.support.mock_hub import GOOD_TOKEN
from vocabdb_data import EXAMPLES


def test_only_tokenizer_files_and_headers_are_fetched(hub, hub_db):
    weights = safetensors_bytes(2_000_000)
    hub.push("org/m", example_files("base") | {"model.safetensors": weights, "README.md": "hi"}, downloads=7)
    hub_db.ingest("org/m")
    assert hub_db.rows("SELECT source, embedding_rows, downloads FROM models") == [
        {"source": "hub", "embedding_rows": 2_000_000, "downloads": 7}
    ]
    assert (hub.count("README"), hub.count("^/api/models/")) == (0, 1)
    assert hub.bytes_sent < len(weights) / 20


@pytest.mark.parametrize("info_has_hashes", [True, False])
def test_a_known_file_is_not_downloaded(hub, hub_db, info_has_hashes):
    hub.info_has_hashes = info_has_hashes
    hub_db.ingest(EXAMPLES / "base")
    hub.push("org/m", example_files("base"))
    assert hub_db.ingest("org/m").stored == ["org/m"]
    assert hub.count("/resolve/") == 0


@pytest.mark.slow
@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_gguf_header_comes_by_range_and_only_one_is_read(hub, hub_db, tmp_path, ignores_range):
    hub.ignores_range = ignores_range
    content = write_gguf(tmp_path / "m.gguf", ["a", "b"]).read_bytes() + bytes(40 << 20)
    hub.push("org/m", {"m-Q4.gguf": content, "m-Q8.gguf": content + b"8", "mmproj.gguf": b"GGUF"})
    hub_db.ingest("org/m")
    assert hub_db.token_bytes("org/m") == [b"a", b"b"]
    assert hub_db.rows("SELECT file_requests, bytes < 3e6 AS is_small FROM runs") == [
        {"file_requests": 1, "is_small": True}
    ]


def test_an_older_revision_does_not_become_the_latest(hub, hub_db):
    hub.push("org/m", {"tokenizer.json": example_json()}, age=timedelta(days=2))
    hub.repos["org/m"].tags["release/v1"] = hub.repos["org/m"].commits[0].sha
    newest = hub.push("org/m", {"tokenizer.json": with_added(example_json(), "<x>")})
    hub_db.ingest("org/m", "org/m@release/v1")
    assert column(hub_db, "SELECT revision FROM models") == [newest]
    assert [entry.verdict for entry in hub_db.log("org/m")] == ["extended", None]


def test_history_takes_the_commits_that_changed_the_tokenizer(hub, hub_db):
    hub.page_size = 2
    commits = [
        ("Start", {"README.md": "a"}),
        ("Add the tokenizer", {"tokenizer.json": example_json()}),
        ("Reword", {"README.md": "b"}),
        ("Add a token", {"tokenizer.json": with_added(example_json(), "<x>")}),
    ]
    for days, (title, files) in enumerate(commits):
        hub.push("org/m", files, age=timedelta(days=9 - days), title=title)
    hub_db.ingest("org/m")
    hub_db.ingest("org/m", history=True)
    assert [(e.title, e.change) for e in hub_db.log("org/m")] == [
        ("Add a token", "1 token added"),
        ("Add the tokenizer", "first stored revision: 384 tokens"),
    ]


def test_the_subfolders_of_a_pipeline_are_models(hub, hub_db):
    hub.push(
        "org/sd",
        {"tokenizer/tokenizer.json": example_json(), "tokenizer_2/tokenizer.json": example_json("base")},
    )
    assert hub_db.ingest("org/sd").stored == ["org/sd/tokenizer", "org/sd/tokenizer_2"]


def test_each_refusal_has_its_reason(hub, hub_db):
    hub.push("org/gated", example_files("base"), gated=True)
    hub.push("org/disabled", example_files("base"), disabled=True)
    hub.push("org/pictures", {"config.json": {}})
    result = hub_db.ingest("org/gated", "org/disabled", "org/pictures", "org/pictures@nope", "org/absent")
    assert [f.reason for f in result.failures] == [
        "gated",
        "disabled",
        "no-tokenizer",
        "no-revision",
        "not-found",
    ]


def test_the_token_opens_a_gated_repo_and_is_never_stored(hub, hub_db, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub.push("org/gated", example_files("base"), gated=True)
    assert hub_db.ingest("org/gated").stored == ["org/gated"]
    hub_db.export(hub_db.path / "all.duckdb")
    assert not any(GOOD_TOKEN.encode() in path.read_bytes() for path in hub_db.path.glob("*.*"))


def test_a_hub_target_is_announced_and_not_stored(hub, cli, tmp_path):
    hub.push("org/m", example_files("no-spaces"))
    ran = cli("check", "org/m", online=True)
    assert (ran.code, ran.err) == (1, "fetching org/m from the Hub\n")
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize("command", ["check", "ingest", "show"])
def test_offline_forbids_the_hub(hub, cli, monkeypatch, command):
    hub.push("org/m", example_files("base"))
    assert cli(command, "org/m").code == 2
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in cli(command, "org/m", online=True).err
    assert hub.requests == []
