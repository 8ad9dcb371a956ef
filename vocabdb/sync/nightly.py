"""One sync. The queue and the watermark are in the store, so a run can end anywhere and the next carries on."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from huggingface_hub import get_token

from vocabdb.errors import HubAccountError, SourceError, VocabdbError
from vocabdb.ingest.examine import Outcome
from vocabdb.ingest.results import Failure, IngestResult, Job, Progress
from vocabdb.ingest.run import Run
from vocabdb.store.clock import now, utc
from vocabdb.store.reader import Reader
from vocabdb.store.repos import (
    Repo,
    carry_over,
    count_due,
    due_repos,
    repos_named,
    save_repos,
    shut_out_repos,
    stored_commits,
)
from vocabdb.sync import lineage, listing
from vocabdb.sync.listing import Mark, Plan
from vocabdb.sync.scope import Scope
from vocabdb_ingest import Folder, HubClient, Snapshot, snapshot

_DOWNLOAD_THREADS = 6
_BATCH = 1000
_OUTAGE = 12  # this many unreachable repos in a row mean that the Hub is down, not that they are bad
_REFUSALS = {
    "disabled": "the Hub has disabled this repo; use a copy that you have",
    "private": "the repo is private; set an HF_TOKEN that may read it",
    "deleted": "the repo was deleted or made private; any stored revisions are kept",
}


@dataclass
class SyncResult(IngestResult):
    """`waiting` counts the repos still queued. A dry run has no `run`, and lists its repos in `would_fetch`."""

    waiting: int = 0
    stopped: str | None = None
    would_fetch: list[Repo] = field(default_factory=list)


class _OutOfTimeError(VocabdbError):
    pass


class Budget:
    def __init__(self, limit: int | None, max_seconds: float | None) -> None:
        self.repos_left = 2**31 if limit is None else limit
        self._deadline = float("inf") if max_seconds is None else time.monotonic() + max_seconds
        self._has_ended = threading.Event()

    def sleep(self, seconds: float = 0) -> None:
        """Wait, unless that would pass the deadline."""
        if time.monotonic() + seconds >= self._deadline or self._has_ended.wait(seconds):
            raise _OutOfTimeError("--max-time was reached")

    def end(self) -> None:
        """Wake the threads that are waiting for quota, so that they end too."""
        self._has_ended.set()


def _plans(reader: Reader, client: HubClient, scope: Scope) -> Iterator[tuple[Plan, Mark | None]]:
    if scope.watch:
        known = {repo.repo: repo for repo in repos_named(reader, scope.watch)}
        repos = (known.get(name, Repo(name)) for name in scope.watch)
        yield Plan([_requeued(repo).in_scope(scope.key) for repo in repos]), None
    elif scope.top:
        for page in listing.top_pages(client, scope):
            yield listing.plan_page(reader, scope, page), None
    elif scope.reconcile:
        yield _reconciliation(reader, client, scope), None
    else:
        mark = reader.manifest.state.get("scopes", {}).get(scope.key, {})
        for page, later_mark in listing.changed_pages(client, scope, mark):
            yield listing.plan_page(reader, scope, page), later_mark


def _requeued(repo: Repo) -> Repo:
    """Its `reason` keeps the state to go back to, should the commit turn out to be the same."""
    if repo.state == "queued":
        return repo
    return repo.settled("queued", repo.state if repo.state in ("stored", "inherited", "no-tokenizer") else None)


def _reconciliation(reader: Reader, client: HubClient, scope: Scope) -> Plan:
    unconfirmed = stored_commits(reader, scope.key)
    total = len(unconfirmed)
    for page in listing.commit_pages(client, scope):
        for entry in page:
            if unconfirmed.get(entry["id"], "") == entry.get("sha"):
                del unconfirmed[entry["id"]]
    repos = repos_named(reader, unconfirmed)
    return Plan([_requeued(repo) for repo in repos], skipped=total - len(repos))


def preview(reader: Reader, client: HubClient, scope: Scope, budget: Budget) -> SyncResult:
    """What a run would fetch. It costs the listing, and writes nothing."""
    repos = {repo.repo: repo for repo in due_repos(reader, scope.key, now(), 2**31)}
    stopped = None
    try:
        for plan, _ in _plans(reader, client, scope):
            repos |= {repo.repo: repo for repo in plan.rows if repo.state == "queued"}
            budget.sleep()
    except _OutOfTimeError as error:
        stopped = str(error)
    in_order = sorted(repos.values(), key=lambda repo: (-(repo.downloads or 0), repo.repo))
    return SyncResult(0, waiting=len(repos), stopped=stopped, would_fetch=in_order[: budget.repos_left])


class Nightly:
    def __init__(self, run: Run, client: HubClient, scope: Scope, budget: Budget, progress: Progress | None) -> None:
        self._run = run
        self._reader = run.writer.reader
        self._client = client
        self._scope = scope
        self._budget = budget
        self._progress = progress
        self._started_at = now()
        self._snapshots: dict[str, Snapshot] = {}
        self._renames: dict[str, Repo] = {}
        self._done = self._unreachable = 0
        run.spent = client.spent

    def sync(self) -> SyncResult:
        stopped = None
        try:
            self._retry_with_new_token()
            self._fill_queue()
            self._work_queue()
        except _OutOfTimeError as error:
            stopped = str(error)
        except (HubAccountError, SourceError) as error:
            self._run.finish(stopped=str(error))
            raise
        finally:
            self._budget.end()
        self._run.commit()
        lineage.link_heirs(self._run)
        waiting = count_due(self._reader, self._scope.key, self._started_at)
        stopped = stopped or ("--limit was reached" if waiting else None)
        self._run.finish(stopped)
        return SyncResult(**vars(self._run.result), waiting=waiting, stopped=stopped)

    def _retry_with_new_token(self) -> None:
        """Only whether there was a token is kept, never the token."""
        state, has_token = self._run.writer.manifest.state, get_token() is not None
        if has_token and state.get("had_token") is False:
            shut_out = shut_out_repos(self._reader)
            save_repos(self._run.writer, map(_requeued, shut_out))
        state["had_token"] = has_token
        self._run.commit()

    def _fill_queue(self) -> None:
        run = self._run
        for plan, mark in _plans(self._reader, self._client, self._scope):
            save_repos(run.writer, plan.rows)
            for old, new in plan.renames.items():
                carry_over(run.writer, old, new)
            for repo in plan.rows:
                if repo.reason == "disabled":
                    run.fail(Failure(repo.repo, None, "disabled", _REFUSALS["disabled"]))
            run.counts["skipped"] += plan.skipped
            if mark is not None:
                run.writer.manifest.state.setdefault("scopes", {})[self._scope.key] = mark
            run.commit()
            self._budget.sleep()

    def _work_queue(self) -> None:
        key, budget = self._scope.key, self._budget
        total = min(count_due(self._reader, key, self._started_at), budget.repos_left)
        while batch := due_repos(self._reader, key, self._started_at, min(_BATCH, budget.repos_left)):
            budget.repos_left -= len(batch)
            jobs = (Job(repo.repo, partial(self._folders, repo)) for repo in batch)
            try:
                for outcome, repo in zip(self._run.process(jobs, _DOWNLOAD_THREADS), batch, strict=True):
                    self._record(repo, outcome)
                    self._done += 1
                    if self._progress is not None:
                        self._progress(self._done, max(total, self._done), repo.repo)
            finally:
                self._snapshots.clear()
            self._run.commit()
            self._follow_renames()

    def _folders(self, repo: Repo) -> list[Folder]:
        self._budget.sleep()
        found = self._snapshots[repo.repo] = snapshot(self._client, repo.repo)
        return [] if found.repo != repo.repo or _is_unchanged(repo, found) else found.folders

    def _record(self, repo: Repo, outcome: Outcome) -> None:
        found = self._snapshots.pop(repo.repo, None)
        if found is not None and found.repo != repo.repo:
            self._renames[found.repo] = repo
            return
        failures = [_named_precisely(failure, repo) for failure in outcome.failures]
        self._run.record(replace(outcome, failures=failures))
        self._run.counts["skipped"] += not (outcome.models or failures)
        save_repos(self._run.writer, [_after(repo, found, bool(outcome.models), failures)])
        self._unreachable = self._unreachable + 1 if any(f.reason == "unreachable" for f in failures) else 0
        if self._unreachable >= _OUTAGE:
            raise SourceError("unreachable", "the Hub has stopped answering; the next run carries on from here")

    def _follow_renames(self) -> None:
        """Between batches, when no other change to the new name's row can be pending."""
        while self._renames:
            name, old = self._renames.popitem()
            own = next(iter(repos_named(self._reader, [name])), None)
            new = own or replace(old, repo=name, row_id=None).settled("queued")
            carry_over(self._run.writer, old.repo, name)
            save_repos(self._run.writer, [old.settled("renamed", name), _requeued(new).in_scope(self._scope.key)])
            self._run.commit()


def _is_unchanged(repo: Repo, found: Snapshot) -> bool:
    return repo.state == "queued" and repo.reason not in (None, "private") and repo.sha == found.provenance.revision


def _named_precisely(failure: Failure, repo: Repo) -> Failure:
    """The Hub gives one answer for missing, deleted and private repos. What we saw of it before tells more."""
    if failure.reason != "not-found" or repo.sha is None:
        return failure
    reason = "private" if repo.reason == "private" else "deleted"
    return replace(failure, reason=reason, message=_REFUSALS[reason])


def _after(repo: Repo, found: Snapshot | None, has_models: bool, failures: list[Failure]) -> Repo:
    if found is not None:
        if _is_unchanged(repo, found):
            return repo.settled(str(repo.reason))
        seen = found.provenance
        facts = {
            "downloads": seen.downloads,
            "base_model": seen.base_model,
            "modified_at": utc(seen.modified_at),
        }
        repo = replace(repo, sha=seen.revision, **{name: value for name, value in facts.items() if value})  # type: ignore[arg-type]
    if has_models:
        return repo.settled("stored")
    return repo.failed(failures[0].reason) if failures else repo.without_tokenizer()
