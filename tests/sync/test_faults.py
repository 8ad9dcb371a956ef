"""Everything that goes wrong at night."""

import os
import random
import subprocess
import time
from datetime import timedelta

import pytest

import vocabdb
from tests.support import hostile
from tests.support.builders import column, example_files, example_json, with_added
from tests.support.command import VOCABDB
from tests.support.mock_hub import GOOD_TOKEN, Refusal
from vocabdb.database import WORKER_TASKS
from vocabdb.ingest import examine
from vocabdb.process.pool import IsolatedExecutor
from vocabdb.store import repos
from vocabdb.sync import nightly
from vocabdb_ingest.sources import hub as hub_source

_VIEWS = {
    "models": "* EXCLUDE (ingested_at)",
    "revisions": "* EXCLUDE (ingested_at, run)",
    "repos": "* EXCLUDE (retry_at)",
    **dict.fromkeys(("files", "tokens", "vocab_tokens", "merges", "special_tokens", "findings"), "*"),
}


def tables(database):
    return {view: database.sql(f"SELECT {columns} FROM {view} ORDER BY ALL") for view, columns in _VIEWS.items()}


def fill(hub, count):
    hub.page_size = 5
    for number in range(count):
        document = with_added(example_json("base"), f"<{number % 7}>")
        files = example_files("base") | {"tokenizer.json": document} if number % 5 else {"README.md": ""}
        hub.push(f"org/m{number}", files, age=timedelta(minutes=number), downloads=number % 4, base_model="org/m1")
    hub.push("org/gated", {"tokenizer.json": example_json()}, gated=True)


def reasons(database):
    return {row["repo"]: row["reason"] for row in database.rows("FROM repos WHERE state = 'failed'")}


@pytest.mark.slow
def test_kills_at_random_points_end_in_the_same_tables(hub, hub_db, tmp_path):
    fill(hub, 40)
    hub_db.sync()
    chance, kills = random.Random(1), 0
    command = [*VOCABDB, "--db", tmp_path / "killed", "sync", "--limit", "12"]
    for _ in range(8):
        stop_at = len(hub.requests) + chance.randint(1, 25)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while len(hub.requests) < stop_at and process.poll() is None:
                time.sleep(0.002)
            time.sleep(chance.random() * 0.05)
            process.kill()
        kills += process.returncode < 0
    with vocabdb.connect(tmp_path / "killed") as killed:
        killed.sync()
        assert kills > 0 and tables(killed) == tables(hub_db)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_tables(hub, hub_db, tmp_path):
    from distributed import LocalCluster

    fill(hub, 12)
    hub_db.sync()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, vocabdb.connect(tmp_path / "cluster") as clustered:
        clustered.sync(scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0 and tables(clustered) == tables(hub_db)


@pytest.mark.slow
def test_overlapping_runs_store_each_repo_once(hub, hub_db):
    fill(hub, 10)
    runs = [subprocess.Popen([*VOCABDB, "sync"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in "ab"]
    assert sorted(run.wait() for run in runs) == [0, 1]  # the first meets the gated repo
    assert column(hub_db, "SELECT stored FROM runs ORDER BY run") == [10, 0]


def test_passing_faults_are_retried_at_once(hub, hub_db, monkeypatch):
    monkeypatch.setattr(hub_source, "DEFAULT_RETRIES", hub_source.RetryPolicy(5, first_wait=0.01, timeout=0.5))
    hub.push("org/m", {"tokenizer.json": example_json()})
    hub.fail(r"^/api/models\?", Refusal(504))
    hub.fail("^/api/models/org/m", Refusal(429), 2.0, Refusal(500))
    hub.fail("resolve-cache", b"a corrupted download")
    assert hub_db.sync().stored == ["org/m"]


@pytest.mark.parametrize(("fault", "reason"), [(Refusal(503), "unreachable"), (b"wrong", "hash-mismatch")])
def test_a_lasting_fault_waits_for_the_next_run(hub, hub_db, fault, reason):
    hub.push("org/bad", {"tokenizer.json": example_json()})
    hub.push("org/good", example_files("base"))
    hub.fail("org/bad/resolve", *[fault] * 9)
    assert (hub_db.sync().stored, reasons(hub_db)) == (["org/good"], {"org/bad": reason})
    hub.faults.clear()
    assert (hub_db.sync().stored, reasons(hub_db)) == (["org/bad"], {})


@pytest.mark.slow
def test_requests_are_paced_by_the_rate_limit_headers(hub, hub_db):
    hub.quota, hub.window = 20, 2
    for number in range(50):
        hub.push(f"org/m{number}", {"tokenizer.json": example_json()})
    assert len(hub_db.sync().stored) == 50
    assert hub.refused == {}


def test_max_time_does_not_wait_for_quota_and_the_next_run_carries_on(hub, hub_db):
    fill(hub, 20)
    hub.quota, hub.window = 2, 10**10
    assert hub_db.sync(max_seconds=60).stopped == "--max-time was reached"
    hub.quota = 10**9
    hub.requests.clear()
    hub_db.sync()
    assert "cursor" in hub.requests[0]
    assert column(hub_db, "SELECT count(*) FROM models") == [20]


def test_an_expired_cursor_starts_the_listing_again(hub, hub_db):
    fill(hub, 20)
    hub.fail("cursor=10", *[Refusal(503)] * 3, Refusal(400))
    with pytest.raises(vocabdb.VocabdbError, match="503"):
        hub_db.sync()
    hub_db.sync()
    assert column(hub_db, "SELECT count(*) FROM models") == [20]


def test_masked_hashes_never_merge_gated_repos_and_a_token_retries_them(hub, hub_db, monkeypatch):
    for example in ("base", "no-spaces"):
        hub.push(f"org/{example}", {"tokenizer.model": example_files(example)["tokenizer.model"]}, gated=True)
    hub_db.sync()
    hub.requests.clear()
    hub_db.sync()
    assert (reasons(hub_db), hub.count("^/api/models/")) == (
        {"org/base": "gated", "org/no-spaces": "gated"},
        0,
    )
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub_db.sync()
    assert column(hub_db, "SELECT count(DISTINCT vocab_hash) FROM models") == [2]


def test_a_gated_repo_is_tried_again_after_a_week(hub, hub_db, monkeypatch):
    hub.push("org/m", example_files("base"), age=timedelta(days=5), gated=True)
    with monkeypatch.context() as patch:
        week_ago = repos.now() - timedelta(days=8)
        for module in (repos, nightly):
            patch.setattr(module, "now", lambda: week_ago)
        hub_db.sync(vocabdb.Scope(backfill=True))
    hub.repos["org/m"].gated = False
    hub.fail(r"^/api/models\?", b"[]")
    assert hub_db.sync(vocabdb.Scope(backfill=True)).stored == ["org/m"]


def test_private_and_disabled_repos_are_recorded(hub, hub_db, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    hub.push("org/disabled", example_files("base"), disabled=True)
    hub.push("org/private", example_files("base"), private=True, is_listed_only=True)
    hub_db.sync()
    assert reasons(hub_db) == {"org/disabled": "disabled", "org/private": "private"}
    assert hub.count("org/disabled") == 0
    hub.repos["org/disabled"].disabled = False
    assert hub_db.sync().stored == ["org/disabled"]


def test_a_bad_token_stops_the_run(hub, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong_secret")
    ran = cli("sync", online=True)
    assert ran.code == 2 and "rejects the token" in ran.err and "secret" not in ran.err + ran.out


def test_a_spent_allowance_stops_the_run_and_blames_no_repo(hub, hub_db, cli, tmp_path):
    hub.push("org/m", example_files("base"))
    hub.fail("/resolve/", Refusal(402, "EgressLimitReached"))
    ran = cli("sync", "--report", tmp_path / "report.md", online=True)
    assert ran.code == 2 and "allowance" in ran.err and "allowance" in (tmp_path / "report.md").read_text()
    assert (reasons(hub_db), hub_db.sync().stored) == ({}, ["org/m"])


@pytest.mark.slow
def test_an_outage_stops_the_run_and_keeps_the_queue(hub, hub_db):
    fill(hub, 60)
    hub.fail("^/api/models/", *[Refusal(503)] * 999)
    with pytest.raises(vocabdb.VocabdbError, match="stopped answering"):
        hub_db.sync()
    hub.faults.clear()
    hub_db.sync()
    assert column(hub_db, "SELECT count(*) FROM models") == [60]


@pytest.mark.slow
def test_a_parser_that_crashes_or_hangs_costs_only_its_repo(hub, hub_db, monkeypatch):
    workers = IsolatedExecutor(WORKER_TASKS, task_seconds=5)
    monkeypatch.setattr(vocabdb.Database, "_executor", property(lambda _: workers))
    monkeypatch.setattr(examine, "prepare_folder", hostile.failing_parser)
    for name, content in {"crash": b"crash", "hang": b"hang", "good": example_json()}.items():
        hub.push(f"org/{name}", {"tokenizer.json": content})
    assert hub_db.sync().stored == ["org/good"]
    assert reasons(hub_db) == {"org/crash": "crashed", "org/hang": "timed-out"}
    workers.shutdown()


def test_a_model_whose_rules_crash_is_stored_unchecked(hub, hub_db, monkeypatch):
    monkeypatch.setattr(examine, "prepare_folder", hostile.crashing_rules)
    hub.push("org/m", example_files("base"))
    result = hub_db.sync()
    assert (result.stored, [failure.reason for failure in result.failures]) == (["org/m"], ["crashed"])
    assert column(hub_db, "SELECT rules FROM checks") == [[]]


def test_the_users_hub_cache_is_left_alone(hub, tmp_path):
    hub.push("org/m", example_files("base"))
    homes = {name: str(tmp_path / "hf") for name in ("HF_HOME", "HF_HUB_CACHE")}
    subprocess.run([*VOCABDB, "sync"], env=os.environ | homes, check=True, capture_output=True)
    assert [path for path in (tmp_path / "hf").rglob("*") if path.is_file()] == []


def test_a_body_that_takes_too_long_is_given_up(hub, hub_db, monkeypatch):
    hub.push("org/m", example_files("base"))
    monkeypatch.setattr(hub_source, "DEFAULT_RETRIES", hub_source.RetryPolicy(1, body_seconds=-1))
    assert "ReadTimeout" in hub_db.ingest("org/m").failures[0].message


def test_a_mirror_with_no_listing_points_to_the_watch_list(hub, cli):
    hub.fail(r"^/api/models\?", Refusal(403))
    ran = cli("sync", online=True)
    assert ran.code == 2 and "--watch" in ran.err
