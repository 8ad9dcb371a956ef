"""What a night costs, and what it leaves."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import vocabdb
from tests.support.builders import column, example_files, example_json, with_added, write
from tests.support.mock_hub import Refusal
from vocabdb import Scope

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
INFO_CALLS, DOWNLOADS = r"^/api/models/", r"/resolve/"


def models(database):
    return column(database, "SELECT model FROM models ORDER BY model")


def states(database):
    return {row["repo"]: (row["state"], row["reason"]) for row in database.rows("FROM repos")}


def test_three_nights(hub, hub_db):
    hub.page_size = 3
    base = example_files("base")
    for name in ("edited", "readme", "moved", "gone", "quiet"):
        hub.push(f"org/{name}", base, age=2 * HOUR)
    hub.push("org/pictures", {"config.json": {}}, age=HOUR)
    hub.push("org/adapter", {"adapter_config.json": {}}, age=HOUR, base_model="org/edited")
    hub.push("org/ancient", base, age=26 * HOUR)

    hub_db.sync()
    assert models(hub_db) == ["org/adapter", "org/edited", "org/gone", "org/moved", "org/quiet", "org/readme"]
    assert column(hub_db, "SELECT model FROM models WHERE inherited") == ["org/adapter"]
    assert (hub.count(INFO_CALLS), hub.count(DOWNLOADS)) == (5, len(base))

    hub.requests.clear()
    assert hub_db.sync().stored == []
    assert (hub.count(INFO_CALLS), hub.count(DOWNLOADS)) == (0, 0)

    hub.requests.clear()
    hub.push("org/edited", {"tokenizer.json": with_added(example_json("base"), "<x>")})
    hub.push("org/readme", {"README.md": "better"})
    hub.push("org/new", example_files("no-spaces"))
    hub.rename("org/moved", "team/moved")
    hub.push("org/gone", {"README.md": "bye"}, is_listed_only=True)
    report = hub_db.report(hub_db.sync().run)
    assert models(hub_db) == [f"org/{n}" for n in ("adapter", "edited", "gone", "new", "quiet", "readme")] + [
        "team/moved"
    ]
    assert (states(hub_db)["org/moved"], states(hub_db)["org/gone"]) == (
        ("renamed", "team/moved"),
        ("failed", "deleted"),
    )
    assert column(hub_db, "SELECT count(*) FROM revisions WHERE model = 'team/moved'") == [1]
    assert column(hub_db, "SELECT vocab_size FROM models WHERE model = 'org/adapter'") == [513]
    assert [(c["model"], c["verdict"]) for c in report.changed_tokenizers] == [("org/edited", "extended")]
    assert [v["example"] for v in report.new_vocabularies] == ["org/new"]
    assert {e["rule"]: e["models"] for e in report.new_errors} == {
        "files-disagree": ["org/new"],
        "leading-space-mismatch": ["org/new"],
    }
    assert (report.api_requests, report.file_requests) == (hub.count("^/api/models"), hub.count(DOWNLOADS))


def test_popular_models_go_first_and_the_rest_wait(hub, hub_db):
    for downloads in (1, 300, 20):
        hub.push(f"org/m{downloads}", example_files("base"), downloads=downloads)
    first = hub_db.sync(limit=2)
    assert (first.stored, first.waiting, first.stopped) == (["org/m300", "org/m20"], 1, "--limit was reached")
    assert hub_db.sync().stored == ["org/m1"]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        (Scope(), ["a/new", "b/new"]),
        (Scope(author="a"), ["a/new"]),
        (Scope(task="fill-mask"), ["b/new"]),
        (Scope(min_downloads=5), ["b/new"]),
        (Scope(top=2), ["a/old", "b/new"]),
        (Scope(since=datetime.now(UTC) - 4 * DAY), ["a/new", "a/week", "b/new"]),
        (Scope(backfill=True, author="a"), ["a/new", "a/old", "a/week"]),
        (Scope(watch=("a/old",)), ["a/old"]),
    ],
)
def test_scopes(hub, hub_db, scope, expected):
    hub.page_size = 1
    files = {"tokenizer.json": example_json()}
    hub.push("a/new", files)
    hub.push("b/new", files, task="fill-mask", downloads=9)
    hub.push("a/week", files, age=3 * DAY)
    hub.push("a/old", files, age=900 * DAY, downloads=99)
    hub_db.sync(scope)
    assert models(hub_db) == expected


def test_each_scope_keeps_its_own_watermark(hub, hub_db):
    hub.push("b/earlier", example_files("base"), age=20 * HOUR)
    hub.push("a/now", example_files("base"))
    assert (hub_db.sync(Scope(author="a")).stored, hub_db.sync().stored) == (["a/now"], ["b/earlier"])


def test_a_late_since_leaves_no_gap(hub, hub_db):
    hub.push("org/first", example_files("base"), age=23 * HOUR)
    hub_db.sync()
    hub.push("org/between", example_files("base"), age=15 * HOUR)
    hub.push("org/recent", example_files("base"))
    assert hub_db.sync(Scope(since=datetime.now(UTC) - HOUR)).stored == ["org/recent"]
    assert hub_db.sync().stored == ["org/between"]


@pytest.mark.parametrize("named", ["org/base", "ORG/Base", "former/base", "base"])
def test_an_adapter_has_its_base_fetched_under_any_of_its_ids(hub, hub_db, named):
    hub.push("org/base", example_files("base"), age=9 * DAY)
    hub.redirects |= {"former/base": "org/base", "base": "org/base"}
    hub.push("org/adapter", {"README.md": ""}, base_model=named)
    hub_db.sync()
    assert models(hub_db) == ["org/adapter", "org/base"]
    assert hub_db.token_bytes("org/adapter") == hub_db.token_bytes("org/base")


def test_reconcile_finds_what_the_nightly_listing_cannot_show(hub, hub_db):
    for name in ("kept", "moved", "gone"):
        hub.push(f"org/{name}", example_files("base"))
    hub_db.sync()
    hub.rename("org/moved", "team/moved")
    del hub.repos["org/gone"]
    hub_db.sync(Scope(reconcile=True))
    assert states(hub_db) == {
        "org/kept": ("stored", None),
        "org/gone": ("failed", "deleted"),
        "org/moved": ("renamed", "team/moved"),
        "team/moved": ("stored", None),
    }
    assert models(hub_db) == ["org/gone", "org/kept", "team/moved"]


def test_a_dry_run_writes_nothing(hub, cli, tmp_path):
    hub.push("org/m", example_files("base"))
    assert [row["repo"] for row in cli("sync", "--dry-run", "-f", "json", online=True).json] == ["org/m"]
    assert (hub.count(INFO_CALLS), (tmp_path / "db").exists()) == (0, False)


def test_the_report_as_markdown_and_json(hub, cli, tmp_path):
    hub.push("org/_m_", example_files("no-spaces"))
    hub.push("org/gated", {"tokenizer.json": example_json()}, gated=True)
    assert cli("sync", "--report", tmp_path / "r.json", online=True).code == 1
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["stored"], [failure["reason"] for failure in report["failures"]]) == (1, ["gated"])
    assert "| org/\\_m\\_ | 0 | files-disagree, " in cli("runs", "last", "-f", "markdown").out
    assert "New vocabularies (1)" in cli("runs").out


@pytest.mark.parametrize("text", ["models = [", 'model = ["a/b"]', 'models = ["a b"]', "models = [1]"])
def test_a_bad_watch_list_is_named(hub, cli, tmp_path, text):
    ran = cli("sync", "--watch", write(tmp_path, {"watch.toml": text}) / "watch.toml", online=True)
    assert ran.code == 2 and "watch.toml" in ran.err


def test_a_watch_list_saved_on_windows(hub, cli, hub_db, tmp_path):
    hub.push("org/m", example_files("base"))
    write(tmp_path, {"watch.toml": '\ufeffmodels = [\r\n  "org/m",\r\n]\r\n'})
    assert cli("sync", "--watch", tmp_path / "watch.toml", online=True).code == 0
    assert models(hub_db) == ["org/m"]


WATCHED = """openai-community/gpt2 google-bert/bert-base-uncased google-bert/bert-base-multilingual-cased
FacebookAI/roberta-base FacebookAI/xlm-roberta-base google-t5/t5-small facebook/bart-large-cnn openai/whisper-tiny
facebook/wav2vec2-base-960h sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
HuggingFaceTB/SmolLM2-135M-Instruct microsoft/resnet-50"""


def test_a_watch_list_of_real_models_downloads_nothing_the_second_time(real_hub, tmp_path):
    scope = Scope(watch=tuple(WATCHED.split()))
    with vocabdb.connect(tmp_path) as database:
        first, second = database.sync(scope), database.sync(scope)
        assert (len(first.stored), first.failures, second.stored) == (11, [], [])
        assert states(database)["microsoft/resnet-50"] == ("no-tokenizer", None)
        assert database.report().file_requests == 0


def test_a_mirror_that_lists_files_only_by_branch(hub, hub_db):
    hub.info_has_hashes = False
    commit = hub.push("org/m", example_files("base"))
    hub.fail(f"/tree/{commit}", Refusal(404))
    assert hub_db.ingest("org/m").stored == ["org/m"] and hub.count("/tree/main") == 1
