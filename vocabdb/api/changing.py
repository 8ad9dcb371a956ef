"""Changes to the store. Each takes the writer's lock, and waits for it if need be."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from vocabdb.api.examining import Examining, Target
from vocabdb.errors import StoreError, TargetError, UsageError
from vocabdb.hub import open_client
from vocabdb.ingest.results import IngestResult, Progress

if TYPE_CHECKING:
    from vocabdb.ingest.run import Run
    from vocabdb.store.upkeep import Compaction
    from vocabdb.store.verify import Damage
    from vocabdb.store.writer import Writer
    from vocabdb.sync.nightly import SyncResult
    from vocabdb.sync.scope import Scope


class Changing(Examining):
    def __init__(self, path: Path, offline: bool, notify: Callable[[str], None], wait: float) -> None:
        super().__init__(path, offline, notify)
        self._wait = wait

    def _writer(self, command: str) -> "AbstractContextManager[Writer]":
        from vocabdb.store.writer import open_writer

        return open_writer(self._reader, command, self._wait, self._notify)

    @contextmanager
    def _run(self, command: str, deep: bool, scheduler: str | None = None) -> "Iterator[Run]":
        from vocabdb.ingest.run import Run
        from vocabdb.workers.cluster import cluster_executor

        workers = cluster_executor(scheduler) if scheduler else nullcontext(self._executor)
        with workers as executor, self._writer(command) as writer:
            yield Run(writer, executor, command, deep, self._notify)

    def ingest(
        self,
        *sources: Target,
        name: str | None = None,
        hf_cache: bool = False,
        ollama: bool = False,
        history: bool = False,
        deep: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> IngestResult:
        """Store files, folders, trees and Hub ids. A source that fails is in the result, and stops no other."""
        if not (sources or hf_cache or ollama):
            raise UsageError("name a file, a folder or a Hub id, or give --hf-cache or --ollama")
        if name is not None and (len(sources) != 1 or not name.strip() or not name.isprintable()):
            raise UsageError("--name takes printable text and one source; ingest revisions one by one, oldest first")
        self._executor.warm_up(0 if scheduler else 2)
        from vocabdb.ingest import jobs as found
        from vocabdb.ingest.commands import ingest

        with self._run("ingest", deep, scheduler) as run:
            client = cache(lambda: open_client(self.offline, spent=run.spent))
            jobs = [(os.fspath(s), found.jobs_for(s, name, client, history, self._notify)) for s in sources]
            jobs += [("--hf-cache", found.cache_jobs())] if hf_cache else []
            jobs += [("--ollama", found.ollama_jobs())] if ollama else []
            ingest(run, jobs, progress)
        return run.result

    def demo(self, progress: Progress | None = None) -> IngestResult:
        """Store the built-in examples and, where the Hub answers, a few real models."""
        from vocabdb.ingest.commands import ingest
        from vocabdb.ingest.demo import demo_jobs

        with self._run("demo", deep=False) as run:
            ingest(run, [("demo", demo_jobs(self.offline, run.spent, self._notify))], progress)
        return run.result

    def recheck(self, *, deep: bool = False, progress: Progress | None = None) -> IngestResult:
        """Recompute the stored findings that older rules made, or that lack the costly rules under `deep`."""
        from vocabdb.ingest.commands import recheck

        with self._run("recheck", deep) as run:
            recheck(run, deep, progress)
        return run.result

    def sync(
        self,
        scope: "Scope | None" = None,
        *,
        limit: int | None = None,
        max_seconds: float | None = None,
        dry_run: bool = False,
        deep: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> "SyncResult":
        """Take in the Hub's new and changed models. What the bounds leave over waits for the next run."""
        from vocabdb.sync.nightly import Budget, Nightly, preview
        from vocabdb.sync.scope import Scope

        scope, budget = scope or Scope(), Budget(limit, max_seconds)
        client = open_client(self.offline)
        client.sleep = budget.sleep
        if dry_run:
            return preview(self._reader, client, scope, budget)
        with self._run("sync", deep, scheduler) as run:
            return Nightly(run, client, scope, budget, progress).sync()

    def remove(self, *names: str) -> int:
        """Remove models, or single revisions as `NAME@REVISION`, and count the revisions. `compact` frees the space."""
        from vocabdb.store.upkeep import remove_revisions

        for name in names:  # before the lock, which would create a folder that is not there
            self._revisions_named(name)
        with self._writer("rm") as writer:
            rows = {row["row_id"]: row for name in names for row in self._revisions_named(name)}
            remove_revisions(writer, list(rows.values()))
        return len(rows)

    def _revisions_named(self, name: str) -> list[dict[str, object]]:
        if rows := self._reader.dicts("SELECT * FROM _stored_revisions WHERE model = ?", [name]):
            return rows
        model, _, revision = name.rpartition("@")
        if model and revision and (row := self._resolver.revision_row(model, revision)):
            return [row]
        raise TargetError(f"{name} is no stored model, so nothing was removed.{self._resolver.suggestion_for(name)}")

    def compact(self, grace: float = 0) -> "Compaction":
        """Merge files and drop what no model needs. Freed files go once they are `grace` seconds old."""
        from vocabdb.store.upkeep import compact

        self._require_store()
        with self._writer("compact") as writer:
            return compact(writer, grace)

    def verify(self, *, repair: bool = False) -> "list[Damage]":
        """Check every file's hash. `repair` then drops what is damaged, so that it can be ingested again."""
        from vocabdb.store import verify

        self._require_store()
        while True:
            manifest = self._reader.manifest
            damage = verify.find_damage(self.path, manifest)
            if not damage or manifest.generation == self.generation:  # else compaction took files meanwhile
                break
        if damage and repair:
            with self._writer("verify --repair") as writer:
                verify.repair(writer)
        return damage

    def export(self, output: Target) -> None:
        """Write the whole database as one .duckdb file that other DuckDB clients open."""
        from vocabdb.store.export import export_database

        export_database(self.path, self._reader.manifest, Path(output))

    def _require_store(self) -> None:
        from vocabdb.store.manifest import MANIFEST_NAME

        if not (self.path / MANIFEST_NAME).exists():
            raise StoreError(f"{self.path} has no {MANIFEST_NAME}, so it holds no database; check --db")
