"""One run of `sync`: fill the queue from the Hub's listing, then fetch and store the queued repos.

The queue and the position in the listing are saved in the database, so a run can stop anywhere and the next resumes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from huggingface_hub import get_token

from vocabdb.errors import HubAccountError, SourceError
from vocabdb.ingest.examine import Outcome
from vocabdb.ingest.results import Failure, IngestResult, Job
from vocabdb.ingest.run import Run, metadata_of
from vocabdb.progress import Progress
from vocabdb.store.integrity import verify_in_turn
from vocabdb.store.manifest import DamagedError
from vocabdb.store.reader import Reader
from vocabdb.store.repo_metadata import RepoMetadata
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
from vocabdb.store.tables import now, utc
from vocabdb.sync import lineage
from vocabdb.sync.access import confirm_access, sync_cutoffs
from vocabdb.sync.outage import OutageWatch, outage
from vocabdb.sync.reconcile import plans
from vocabdb.sync.scope import Budget, Scope
from vocabdb.text import counted
from vocabdb_ingest import Folder, HubClient, OutOfTimeError, RepoCommit, repo_commit

_DOWNLOAD_THREADS = 6
_BATCH = 1000
_MESSAGES = {
    "disabled": "the Hub has disabled this repo; use a copy that you have",
    "private": "the repo is private; set an HF_TOKEN that may read it",
    "deleted": "the repo was deleted or made private; any stored revisions are kept",
    "tokenizer-removed": "the newest commit has no tokenizer; the stored revisions are kept",
}


@dataclass
class SyncResult(IngestResult):
    """The result of `sync`: what was stored and what failed, and how many repos are still queued (`waiting`).

    A dry run has no `run`, and lists its repos in `would_fetch`. `gated` counts the `--landmarks` repos that the user's
    Hub token, if any, may not read; they do not count as failures.
    """

    waiting: int = 0
    gated: int = 0
    stopped: str | None = None
    would_fetch: list[Repo] = field(default_factory=list)


def preview(
    reader: Reader, client: HubClient, scope: Scope, budget: Budget, notify: Callable[[str], None]
) -> SyncResult:
    """Return what a sync would fetch, for a dry run; it requests only the Hub's listing and writes nothing."""
    repos = {repo.repo: repo for repo in due_repos(reader, scope.key, now(), 2**31, bool(scope.repos))}
    stopped = None
    try:
        for plan, _ in plans(reader, client, scope, notify):
            repos |= {repo.repo: repo for repo in plan.rows if repo.state == "queued"}
            budget.sleep()
    except OutOfTimeError as error:
        stopped = str(error)
    in_order = list(repos.values())
    if not scope.repos:
        in_order.sort(key=lambda repo: (repo.attempts > 0, -(repo.downloads or 0), repo.repo))
    return SyncResult(0, waiting=len(repos), stopped=stopped, would_fetch=in_order[: budget.repos_left])


class Nightly:
    """One run of `sync`, which queues the Hub repos in `scope` and ingests as many as `budget` allows."""

    def __init__(self, run: Run, client: HubClient, scope: Scope, budget: Budget, progress: Progress | None) -> None:
        self._run = run
        self._reader = run.writer.reader
        self._client = client
        self._scope = scope
        self._budget = budget
        self._progress = progress
        self._started_at = now()
        self._watch = OutageWatch(run, client)
        self._commits: dict[str, RepoCommit] = {}
        self._renames: dict[Repo, str] = {}
        self._done = 0
        run.spent = client.spent

    def sync(self) -> SyncResult:
        try:
            stopped = self._within_budget()
            self._watch.finish()
        except (HubAccountError, SourceError) as error:
            self._run.finish(stopped=str(error))
            raise
        self._run.commit()
        lineage.link_adapters(self._run)
        waiting = count_due(self._reader, self._scope.key, self._started_at)
        stopped = stopped or ("--limit was reached" if waiting else None)
        try:
            verify_in_turn(self._run.writer.root, self._run.writer.manifest)
        except DamagedError as error:  # the night's work is kept
            self._run.finish(stopped=str(error))
            raise
        self._run.finish(stopped)
        return SyncResult(**vars(self._run.result), waiting=waiting, gated=self._count_gated(), stopped=stopped)

    def _count_gated(self) -> int:
        listed = repos_named(self._reader, self._scope.repos) if self._scope.landmarks else []
        if gated := sum(repo.reason == "gated" for repo in listed):
            step = "accept the terms on the Hub, set HF_TOKEN, and run this again"
            self._run.notify(f"{counted(gated, 'landmark is', 'landmarks are')} gated, and left out; {step}")
        return gated

    def _within_budget(self) -> str | None:
        """Fill the queue and work through it; return a message if `--max-time` ran out first, or else None."""
        try:
            self._retry_with_new_token()
            self._fill_queue()
            self._run.commit()
            confirm_access(self._run.writer, self._client, *sync_cutoffs(), self._scope.key)
            lineage.queue_bases(self._run, self._scope.key)
            for _ in range(lineage.LONGEST_CHAIN):
                self._work_queue()
                if not lineage.queue_bases(self._run, self._scope.key):
                    break
        except OutOfTimeError as error:
            if self._client.spent["faults"] and not self._done:
                raise outage("--max-time passed while it returned errors") from error
            return str(error)
        finally:
            self._budget.end()
        return None

    def _retry_with_new_token(self) -> None:
        """Queue again the repos that refused access, if a Hub token is set now and none was on the last run.

        Only whether there was a token is saved, never the token itself.
        """
        state = self._run.writer.manifest.state
        has_token = get_token() is not None
        if has_token and state.get("had_token") is False:
            save_repos(self._run.writer, (repo.requeued() for repo in shut_out_repos(self._reader)))
        state["had_token"] = has_token
        self._run.commit()

    def _fill_queue(self) -> None:
        run = self._run
        for plan, mark in plans(self._reader, self._client, self._scope, run.notify):
            save_repos(run.writer, plan.rows)
            for old, new in plan.renames.items():
                carry_over(run.writer, old, new)
            for metadata in plan.repo_metadata:
                run.see(metadata)
            for name in plan.disabled:
                self._fail(name, "disabled")
            self._note_removals(plan.emptied)
            run.counts["skipped"] += plan.skipped
            if mark is not None:
                run.writer.manifest.state.setdefault("scopes", {})[self._scope.key] = mark
            run.commit()
            self._budget.sleep()

    def _fail(self, name: str, reason: str) -> None:
        self._run.fail(Failure(name, None, reason, _MESSAGES[reason]))

    def _note_removals(self, emptied: list[str]) -> None:
        for name in stored_commits(self._reader, emptied) if emptied else ():
            self._fail(name, "tokenizer-removed")

    def _work_queue(self) -> None:
        key = self._scope.key
        budget = self._budget
        in_turn = bool(self._scope.repos)
        total = self._done + min(count_due(self._reader, key, self._started_at), budget.repos_left)
        while batch := due_repos(self._reader, key, self._started_at, min(_BATCH, budget.repos_left), in_turn):
            budget.repos_left -= len(batch)
            jobs = (Job(repo.repo, partial(self._folders, repo)) for repo in batch)
            try:
                for outcome, repo in zip(self._run.process(jobs, _DOWNLOAD_THREADS), batch, strict=True):
                    self._record(repo, outcome)
                    self._done += 1
                    if self._progress is not None:
                        self._progress(self._done, max(total, self._done), repo.repo)
            finally:
                self._commits.clear()
            self._run.commit()
            self._follow_renames()

    def _folders(self, repo: Repo) -> list[Folder]:
        self._budget.sleep()
        found = self._commits[repo.repo] = repo_commit(self._client, repo.repo)
        return [] if found.repo != repo.repo or _is_unchanged(repo, found) else found.folders

    def _record(self, repo: Repo, outcome: Outcome) -> None:
        found = self._commits.pop(repo.repo, None)
        if found is not None and found.repo != repo.repo:
            self._renames[repo] = found.repo
            return
        # A GGUF of a diffusion model, say, is no fault: the repo has no tokenizer.
        failures = [_named_precisely(f, repo) for f in outcome.failures if f.reason != "no-tokenizer"]
        reported = [each for each in failures if not (self._scope.landmarks and each.reason == "gated")]
        self._run.record(replace(outcome, failures=reported))
        self._run.counts["skipped"] += not (outcome.models or reported)
        after = _after(repo, found, bool(outcome.models), failures)
        save_repos(self._run.writer, [after])
        if found is not None:
            self._run.see(metadata_of(found.provenance))
        if after.state == "failed" and after.reason in ("gated", "private", "disabled", "deleted"):
            self._run.see(RepoMetadata(repo.repo, after.reason))
        if after.state == "no-tokenizer" and repo.reason != "no-tokenizer":
            self._note_removals([repo.repo])
        self._watch.note(repo, failures, bool(outcome.models))

    def _follow_renames(self) -> None:
        """Move each renamed Hub repo's stored history to its new name, and queue that name.

        This runs between batches, when no other change to the new name's row can be pending.
        """
        while self._renames:
            old, name = self._renames.popitem()
            own = next(iter(repos_named(self._reader, [name])), None)
            new = own or replace(old, repo=name, row_id=None).settled("queued")
            carry_over(self._run.writer, old.repo, name)
            save_repos(self._run.writer, [old.settled("renamed", name), new.requeued().in_scope(self._scope.key)])
            self._run.commit()
            self._budget.repos_left += 1  # its turn is still to come


def _is_unchanged(repo: Repo, found: RepoCommit) -> bool:
    return repo.state == "queued" and repo.reason not in (None, "private") and repo.sha == found.provenance.revision


def _named_precisely(failure: Failure, repo: Repo) -> Failure:
    """Return `failure` with "not-found" refined to "private" or "deleted", if `repo` was seen on the Hub before.

    The Hub gives the same answer for missing, deleted and private repos.
    """
    if failure.reason != "not-found" or repo.sha is None:
        return failure
    reason = "private" if repo.reason == "private" else "deleted"
    return replace(failure, reason=reason, message=_MESSAGES[reason])


def _after(repo: Repo, found: RepoCommit | None, has_models: bool, failures: list[Failure]) -> Repo:
    if found is not None:
        seen = found.provenance
        is_unchanged = _is_unchanged(repo, found)
        repo = replace(
            repo,
            sha=seen.revision,
            downloads=repo.downloads if seen.downloads is None else seen.downloads,
            base_model=seen.base_model or repo.base_model,
            modified_at=utc(seen.modified_at) or repo.modified_at,
        )
        if is_unchanged:
            return repo.settled(str(repo.reason))
    if has_models:
        return repo.settled("stored")
    return repo.failed(failures[0].reason) if failures else repo.without_tokenizer()
