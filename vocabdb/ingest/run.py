"""One run of ingest, sync or recheck: its threads, its commits, and its row in `runs`."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pyarrow as pa

from vocabdb.check.rules import RULES_VERSION
from vocabdb.ingest.examine import Examined, Examiner, Outcome, Revision
from vocabdb.ingest.naming import Namer, now
from vocabdb.ingest.results import Failure, IngestResult, Job
from vocabdb.store.save import Saver
from vocabdb.store.writer import Writer
from vocabdb.workers.executor import WorkerLostError
from vocabdb_ingest.formats.charsmap import decompile

# A commit is due at any of these. They bound the memory that a run holds, and the work that a kill loses.
_COMMIT_ROWS = 3_500_000
_COMMIT_HELD_TOKENS = 1_500_000
_COMMIT_MODELS = 1000
_COMMIT_SECONDS = 30.0


class Run:
    """Use from the thread that holds the writer."""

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
        self._executor = executor
        self._notify = notify
        self._saver = Saver(writer, self._decompile)
        self._revisions: list[Revision] = []
        self._row = {"run": self.number, "command": command, "started_at": now()}
        self._row_ids: list[int] = []
        self._committed_at = time.monotonic()

    def process(self, jobs: Iterable[Job], spare_threads: int) -> Iterator[Outcome]:
        """Examine several jobs at once, and yield them in order for the caller to `record`.

        What the caller writes for an outcome lands in the same commit as the outcome itself.
        The spare threads read and download while the others wait for the workers.
        """
        threads = getattr(self._executor, "workers", 1) + spare_threads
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
        self._save_readings()
        for revision, examined in outcome.models:
            self.save(examined, revision.name, revision.provenance.origin)
            self.add(revision)
        for failure in outcome.failures:
            self.fail(failure)

    def save(self, examined: Examined, model: str = "", origin: str = "") -> None:
        model_files = examined.model_files
        is_new = model_files is not None and self._saver.model_files(model_files, examined.facts, model, origin)
        if examined.check is not None:
            self._saver.check(examined.facts, examined.check, RULES_VERSION, is_new)
        examined.model_files = examined.check = None

    def add(self, revision: Revision) -> None:
        self._revisions.append(revision)

    def fail(self, failure: Failure) -> None:
        self.writer.add_row("failures", vars(failure) | {"run": self.number})
        self.result.failures.append(failure)
        self.counts["failed"] += 1

    def _save_readings(self) -> None:
        for file in self.examiner.memory.take_unsaved():
            self._saver.reading(file)

    def _decompile(self, charsmap: bytes) -> Callable[[], pa.Table]:
        """In a worker, since it is native code on a stranger's bytes. A map that crashes it has no rules."""
        rules = self._executor.submit(decompile, charsmap)
        return lambda: decompile(b"") if isinstance(rules.exception(), WorkerLostError) else rules.result()

    def commit_if_due(self) -> None:
        if (
            self.writer.pending_rows > _COMMIT_ROWS
            or self.examiner.memory.held_tokens > _COMMIT_HELD_TOKENS
            or len(self._revisions) >= _COMMIT_MODELS
            or time.monotonic() - self._committed_at > _COMMIT_SECONDS
        ):
            self.commit()

    def finish(self, stopped: str | None = None) -> None:
        self._row |= {"finished_at": now(), "stopped": stopped}
        self.commit()

    def commit(self) -> None:
        self._save_readings()
        self._place_revisions()
        tally = {name: self.counts[name] for name in ("stored", "skipped", "failed")}
        spent = {"api_requests": self.spent["api"], "file_requests": self.spent["resolvers"]}
        self.writer.retire(self._row_ids)
        self._row_ids = [self.writer.add_row("runs", self._row | tally | spent | {"bytes": self.spent["bytes"]})]
        self._saver.commit()
        self.examiner.forget()
        self._committed_at = time.monotonic()

    def _place_revisions(self) -> None:
        revisions = Namer(self.writer, self.number, self._revisions, self._notify)
        for revision in self._revisions:
            name, is_new = revisions.place(revision)
            (self.result.stored if is_new else self.result.skipped).append(name)
            self.counts["stored" if is_new else "skipped"] += 1
        self._revisions.clear()
