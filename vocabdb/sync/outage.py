"""Telling a Hub outage from failures of single repos, by requesting a file that the Hub has served before."""

from collections.abc import Sequence
from dataclasses import replace

from vocabdb.errors import SourceError
from vocabdb.ingest.results import Failure
from vocabdb.ingest.run import Run
from vocabdb.store.repos import PASSING_REASONS, WORKER_REASONS, Repo, repos_named, save_repos, sound_repos
from vocabdb_ingest import HubClient, RetryPolicy, repo_commit, select_files

_MOST_SUSPECTS = 12
_CONTROLS = 3  # known-good repos to test the Hub with; one may have been deleted or gated since
_RETRY_POLICY = RetryPolicy(attempts=1, timeout=15)
_MISSING = ("not-found", "deleted")


class OutageWatch:
    """A monitor that stops a sync with SourceError when failures come from the Hub or the host, not the repos."""

    def __init__(self, run: Run, client: HubClient) -> None:
        self._run = run
        # Not the run's own client, which stops at --max-time.
        self._client = HubClient(client.endpoint, _RETRY_POLICY)
        self._client.spent = client.spent
        self._suspects: list[tuple[Repo, Failure]] = []
        self._crashes = 0

    def note(self, repo: Repo, failures: Sequence[Failure], has_models: bool) -> None:
        """Record the outcome of fetching one repo, and raise SourceError if the failures so far point to an outage.

        `repo` is the record from before this attempt.
        """
        failure = None if has_models else next(iter(failures), None)
        is_crash = failure is not None and failure.reason in WORKER_REASONS and not repo.attempts
        self._crashes = self._crashes + 1 if is_crash else 0
        if self._crashes >= _MOST_SUSPECTS:
            raise SourceError("crashed", f"{self._crashes} repos in a row could not be parsed, the last as {failure}")
        if failure is not None and failure.reason in PASSING_REASONS + _MISSING:
            self._suspects.append((repo, failure))
        if len(self._suspects) >= _MOST_SUSPECTS:
            self._judge()

    def finish(self) -> None:
        if any(failure.reason in PASSING_REASONS for _, failure in self._suspects):
            self._judge()

    def _judge(self) -> None:
        self._run.commit()
        suspects = self._suspects
        self._suspects = []
        faults = [failure for _, failure in suspects if failure.reason in PASSING_REASONS]
        controls = sound_repos(self._run.writer.reader, (repo.repo for repo, _ in suspects), _CONTROLS)
        refusals = []
        for control in controls:
            if (refusal := self._ask_for(control)) is None:
                return
            refusals.append(refusal)
        if not faults and refusals.count("not-found") < _CONTROLS:
            return
        if refusals:
            self._requeue([repo for repo, _ in suspects])
        raise outage((faults or [suspects[-1][1]])[-1].message)

    def _ask_for(self, repo: str) -> str | None:
        """Test the Hub by fetching `repo`'s smallest tokenizer file; return why that failed, or None if it worked."""
        try:
            files = [f for folder in repo_commit(self._client, repo).folders for f in select_files(folder).readable]
            smallest = min(files, key=lambda file: file.size, default=None)
            if smallest is not None:
                smallest.head(1) if smallest.name.endswith(".gguf") else smallest.read()
        except SourceError as error:
            return error.reason
        return None

    def _requeue(self, repos: list[Repo]) -> None:
        """Put repos that failed through an outage back where they were in the queue."""
        row_ids = {repo.repo: repo.row_id for repo in repos_named(self._run.writer.reader, (r.repo for r in repos))}
        restored = {repo.repo: replace(repo, row_id=row_ids[repo.repo]) for repo in repos}
        save_repos(self._run.writer, restored.values())


def outage(last: str) -> SourceError:
    cause = last.partition(";")[0]
    return SourceError("unreachable", f"the Hub has stopped answering ({cause}); the next run carries on from here")
