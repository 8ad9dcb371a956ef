"""No repo is lost for good, and no failed night looks like a good one."""

from datetime import timedelta

import pytest

from tests.support.builders import column, example_files, example_json, with_added, write_gguf
from tests.support.mock_hub import GOOD_TOKEN, Refusal
from tests.sync.test_nights import DAY, models
from vocabdb import Scope
from vocabdb.store import repos, tables
from vocabdb.sync import nightly


def push_some(hub, count, **facts):
    for number in range(count):
        hub.push(f"org/m{number}", {"tokenizer.json": with_added(example_json(), f"<{number}>")}, **facts)


def move_clock(monkeypatch, offset):
    for module in (repos, nightly):
        monkeypatch.setattr(module, "now", lambda: tables.now() + offset)


def test_an_expired_token_blames_no_repo(hub, hub_db, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    push_some(hub, 3)
    hub.fail("^/api/models/", *[Refusal(401, message="OAuth token has expired")] * 99)
    ran = cli("sync", online=True)
    assert ran.code == 2 and "token" in ran.err
    assert column(hub_db, "SELECT DISTINCT state FROM repos") == ["queued"]
    hub.faults.clear()
    assert len(hub_db.sync().stored) == 3


@pytest.mark.parametrize("options", [[], ["--max-time", "2s"]], ids=["unbounded", "max-time"])
@pytest.mark.parametrize(
    ("pattern", "refusal"),
    [(r"^/api/models\?", Refusal(429)), ("^/api/models/", Refusal(503)), ("/resolve/", Refusal(403))],
    ids=["listing-429", "repos-503", "downloads-403"],
)
def test_a_bad_night_exits_2_and_the_next_makes_up_for_it(hub, hub_db, cli, pattern, refusal, options):
    push_some(hub, 3)
    hub.fail(pattern, *[refusal] * 999)
    assert cli("sync", *options, online=True).code == 2
    hub.faults.clear()
    hub_db.sync()
    assert len(models(hub_db)) == 3


def test_a_listing_that_asks_for_a_wait_past_max_time_is_a_failure(hub, cli):
    hub.fail(r"^/api/models\?", *[Refusal(429, **{"Retry-After": "60"})] * 9)
    assert cli("sync", "--max-time", "5s", online=True).code == 2


@pytest.mark.slow
def test_a_repo_is_tried_again_after_any_number_of_failures(hub, hub_db, monkeypatch):
    push_some(hub, 2)
    hub.fail("^/api/models/org/m1", *[Refusal(503)] * 999)
    for night in range(10):
        move_clock(monkeypatch, 4 * night * DAY)
        assert [failure.source for failure in hub_db.sync().failures] == ["org/m1"]
    hub.faults.clear()
    move_clock(monkeypatch, 40 * DAY)
    assert hub_db.sync().stored == ["org/m1"]


def test_a_gguf_without_a_tokenizer_hides_nothing(hub, hub_db, tmp_path):
    whole = write_gguf(tmp_path / "a.gguf", ["<unk>", "a", "b"]).read_bytes()
    bare = b"GGUF\3\0\0\0" + bytes(16)
    hub.push("org/subfolders", {"imatrix_x.gguf": bare, "Q4/m-Q4.gguf": whole, "Q8/m-Q8.gguf": whole})
    hub.push("org/diffusion", {"unet-Q4.gguf": bare, "tokenizer/tokenizer.json": example_json()})
    hub.push("org/three", {f"m-{size}-imatrix.gguf": whole for size in ("Q2_K", "Q4_K_M", "IQ3_XS")})
    hub.push("org/m.gguf", {"m.gguf": whole})
    assert hub_db.sync().failures == []
    assert models(hub_db) == ["org/diffusion/tokenizer", "org/m.gguf", "org/subfolders", "org/three"]


@pytest.mark.parametrize("scope", [Scope(), Scope(top=5), Scope(reconcile=True), Scope(watch=("org/m0",))])
def test_any_sync_brings_back_what_a_repair_dropped(hub, hub_db, scope):
    push_some(hub, 2)
    hub_db.sync()
    for path in (hub_db.path / "data").glob("vocab_tokens-*"):
        path.unlink()
    hub_db.verify(repair=True)
    assert models(hub_db) == []
    hub_db.sync(scope)
    assert (models(hub_db), hub_db.verify()) == (["org/m0", "org/m1"], [])


def test_reconcile_covers_what_top_stored_and_what_turned_public(hub, hub_db):
    push_some(hub, 2, age=30 * DAY)
    hub.push("org/shy", example_files("base"), age=30 * DAY, private=True)
    hub_db.sync()
    hub_db.sync(Scope(top=5))
    del hub.repos["org/m0"]
    hub.repos["org/shy"].private = False
    hub_db.sync(Scope(reconcile=True))
    assert hub_db.rows("SELECT model, status FROM models ORDER BY model") == [
        {"model": "org/m0", "status": "deleted"},
        {"model": "org/m1", "status": "current"},
        {"model": "org/shy", "status": "current"},
    ]


def test_a_watch_list_with_a_limit_takes_its_repos_in_turn(hub, hub_db):
    push_some(hub, 5)
    scope = Scope(watch=tuple(hub.repos))
    assert [len(hub_db.sync(scope, limit=2).stored) for _ in range(3)] == [2, 2, 1]


def test_downloads_refresh_and_a_lost_tokenizer_shows(hub, hub_db, cli):
    push_some(hub, 3, downloads=1, license="mit")
    hub_db.sync()
    hub.repos["org/m0"].downloads = 70
    hub.push("org/m1", {"tokenizer.json": None, "README.md": ""})
    hub.push("org/m2", {"tokenizer.json": '{"model": '})
    hub_db.sync()
    assert [tuple(row.values()) for row in hub_db.rows("SELECT downloads, status FROM models ORDER BY model")] == [
        (70, "current"),
        (1, "removed"),
        (1, "broken"),
    ]
    assert hub_db.rows("SELECT DISTINCT author, license FROM models") == [{"author": "org", "license": "mit"}]
    assert "removed" in cli("ls").out and "org/m1" in cli("show", "org/m1").err


def test_the_report_leads_with_the_news_most_downloaded_first(hub, hub_db):
    for name, downloads in {"small": 1, "large": 900, "readme": 5000}.items():
        hub.push(f"org/{name}", example_files("base"), age=timedelta(hours=1), downloads=downloads)
    hub_db.sync()
    for name in ("small", "large"):
        hub.push(f"org/{name}", example_files("no-spaces"))
    hub.push("org/readme", {"README.md": "better"})
    hub.push("org/gated", {"tokenizer.json": example_json()}, gated=True, downloads=3)
    hub.push("org/later", example_files("base"))
    report = hub_db.report(hub_db.sync(limit=4).run)
    assert [part.heading.partition(" (")[0] for part in report.parts] == [
        "Changed tokenizers",
        "New faults",
        "Failures",
        "Backlog",
    ]
    assert [change["model"] for change in report.changed_tokenizers] == ["org/large", "org/small"]
    assert list(dict.fromkeys(finding["model"] for finding in report.new_findings)) == ["org/large", "org/small"]
    assert [(row["reason"], row["sources"]) for row in report.failures_by_reason] == [("gated", 1)]
    assert "org/later" in [row["example"] for row in report.backlog]
