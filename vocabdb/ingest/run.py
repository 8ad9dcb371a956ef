"""Drives one ingest, sync or recheck: its threads, its periodic commits, and its row in the `runs` table."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from vocabdb.chat.rendering import TIMED_OUT
from vocabdb.ingest.examine import Examiner, Outcome, Revision
from vocabdb.ingest.naming import Namer
from vocabdb.ingest.results import Failure, IngestResult, Job
from vocabdb.ingest.tasks import Prepared
from vocabdb.process.pool import WorkerLostError
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store.catalogue import CHECKED_WITH
from vocabdb.store.parquet import Pack, pack_rules
from vocabdb.store.repo_metadata import RepoMetadata, refresh_revisions, save_repo_metadata
from vocabdb.store.save import Saver
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer
from vocabdb_ingest import Provenance

# A commit is due at any of these. They bound the memory that a run holds, and the work that a kill loses.
_COMMIT_ROWS = 3_500_000
_COMMIT_MODELS = 1000
_COMMIT_SECONDS = 30.0


def metadata_of(seen: Provenance) -> RepoMetadata:
    return RepoMetadata.at(seen.origin.removeprefix("hub:"), seen.revision, seen.access, seen.license, seen.downloads)


class Run:
    """One ingest, sync or recheck in progress, which saves models and commits them at intervals.

    Use it from the thread that holds the store's writer.
    """

    def __init__(
        self, writer: Writer, executor: Executor, command: str, deep: bool, notify: Callable[[str], None]
    ) -> None:
        self.writer = writer
        self.number = writer.manifest.next_run
        writer.manifest.next_run += 1
        self.result = IngestResult(self.number)
        self.counts: Counter[str] = Counter()
        self.spent: Counter[str] = Counter()  # the Hub client's tally
        self.examiner = Examiner(writer.reader, executor, deep)
        self._may_have_stale = bool(writer.manifest.files("checks"))
        self._executor = executor
        self.notify = notify
        self._saver = Saver(writer, self.start_rules)
        self._revisions: list[Revision] = []
        self._repo_metadata: dict[str, RepoMetadata] = {}
        self._has_repo_metadata = False
        self._row = {"run": self.number, "command": command, "started_at": now()}
        self._row_ids: list[int] = []
        self._committed_at = time.monotonic()

    def process(self, jobs: Iterable[Job], spare_threads: int) -> Iterator[Outcome]:
        """Fetch, parse and check `jobs` in parallel, and yield their outcomes in order for the caller to `record`.

        What the caller writes for an outcome lands in the same commit as the outcome itself. The `spare_threads` read
        and download while the other threads wait for the worker processes.
        """
        workers = getattr(self._executor, "workers", 1)
        threads = workers + spare_threads
        pool = ThreadPoolExecutor(threads)
        window: deque[Future[Outcome]] = deque()
        try:
            for job in jobs:
                window.append(pool.submit(self.examiner.examine, job))
                if len(window) >= 2 * threads:
                    yield window.popleft().result()
                    self.commit_if_due()
            while window:
                yield window.popleft().result()
                self.commit_if_due()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def record(self, outcome: Outcome) -> None:
        self._save_files()
        for revision, prepared in outcome.models:
            self.report_crash(prepared, revision.name)
            self.save(prepared, revision.name, revision.provenance.origin)
            self.add(revision)
            if revision.provenance.source == "hub":
                self.see(metadata_of(revision.provenance))
        for failure in outcome.failures:
            self.fail(failure)

    def save(self, prepared: Prepared, model: str = "", origin: str = "") -> None:
        if prepared.model_files is not None:
            self._saver.model_files(prepared.model_files, prepared.facts, model, origin)
        if prepared.result is not None:
            # A rule that timed out or crashed does not count as run, so that `recheck` tries it again.
            timed_out = [rule for rule, reason in prepared.result.not_checked.items() if TIMED_OUT in reason]
            ran = [rule for rule in prepared.result.rules if rule not in (*timed_out, *prepared.result.crashed)]
            self._saver.check(prepared.facts, prepared.result.findings, ran, RULES_VERSION, prepared.is_deep)
            self._saver.traits(prepared.facts["bundle_hash"], prepared.traits)
        prepared.model_files = prepared.result = None

    def report_crash(self, prepared: Prepared, model: str) -> None:
        if prepared.result is not None and prepared.result.crashed:
            self.fail(Failure(model, None, "crashed", prepared.result.crash_message))

    def add(self, revision: Revision) -> None:
        self._revisions.append(revision)

    def see(self, metadata: RepoMetadata) -> None:
        self._repo_metadata[metadata.repo] = metadata.over(self._repo_metadata.get(metadata.repo))
        self._has_repo_metadata = True

    def fail(self, failure: Failure) -> None:
        self.writer.add_row("failures", vars(failure) | {"run": self.number})
        self.result.failures.append(failure)
        self.counts["failed"] += 1

    def _save_files(self) -> None:
        for file in self.examiner.memory.take_unsaved():
            self._saver.parsed_file(file)

    def start_rules(self, key: str, charsmap: bytes) -> Callable[[], Pack]:
        """Start to list the rules of a SentencePiece character map, and return a function that waits for them.

        A worker process does it, since it is native code on untrusted bytes. A map that crashes the worker gets no
        rules.
        """
        rules = self._executor.submit(pack_rules, key, charsmap)
        return lambda: pack_rules(key, b"") if isinstance(rules.exception(), WorkerLostError) else rules.result()

    def commit_if_due(self) -> None:
        if (
            self.writer.pending_rows > _COMMIT_ROWS
            or len(self._revisions) >= _COMMIT_MODELS
            or time.monotonic() - self._committed_at > _COMMIT_SECONDS
        ):
            self.commit()

    def finish(self, stopped: str | None = None) -> None:
        self._row |= {"finished_at": now(), "stopped": stopped}
        if not self._may_have_stale or (self._row["command"] == "recheck" and not self.result.failures):
            self.writer.manifest.state[CHECKED_WITH] = RULES_VERSION
        self.commit()
        if self._has_repo_metadata:
            refresh_revisions(self.writer)

    def commit(self) -> None:
        self._save_files()
        self._place_revisions()
        save_repo_metadata(self.writer, self._repo_metadata.values())
        self._repo_metadata.clear()
        tally = {name: self.counts[name] for name in ("stored", "skipped", "failed")}
        spent = {"api_requests": self.spent["api"], "file_requests": self.spent["resolvers"]}
        self.writer.retire(self._row_ids)
        self._row_ids = [self.writer.add_row("runs", self._row | tally | spent | {"bytes": self.spent["bytes"]})]
        self._saver.commit()
        self.examiner.forget()
        self._committed_at = time.monotonic()

    def _place_revisions(self) -> None:
        namer = Namer(self.writer, self.number, self._revisions, self.notify, self._saver.contents_of)
        for revision in self._revisions:
            name, change = namer.place(revision)
            # `sync` does not report a commit that leaves the tokenizer's files unchanged.
            is_new = change == "files" or (change == "revision" and self._row["command"] != "sync")
            (self.result.stored if is_new else self.result.skipped).append(name)
            self.counts["stored" if is_new else "skipped"] += 1
        self._revisions.clear()
