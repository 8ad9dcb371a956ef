"""Queries on the newest commit. Readers take no lock, and can change nothing.

DuckDB loads at the first query, since a command on a path may have none.
"""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from vocabdb.errors import QueryError, StoreError, suggestion
from vocabdb.store.manifest import MANIFEST_NAME, Manifest, read_manifest
from vocabdb.store.snapshot import STORED_PREFIX, Snapshot
from vocabdb.views import public_views

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

Params = Sequence[Any] | Mapping[str, Any] | None
Result = TypeVar("Result")
Fetch = Callable[["DuckDBPyConnection"], Result]
_COMMITS_OUTRUN = 20


class Reader:
    """Safe to share between threads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._snapshot: Snapshot | None = None
        self._stamp: tuple[int, ...] = ()
        self._lock = threading.Lock()
        self._running: dict[int, DuckDBPyConnection] = {}

    @property
    def manifest(self) -> Manifest:
        return self._current().manifest

    def _current(self) -> Snapshot:
        with self._lock:
            try:
                status = (self.root / MANIFEST_NAME).stat()
                stamp: tuple[int, ...] = (status.st_ino, status.st_mtime_ns, status.st_size)
            except OSError:
                stamp = ()
            if self._snapshot is None or stamp != self._stamp:
                self._snapshot, self._stamp = Snapshot(self.root, read_manifest(self.root)), stamp
            return self._snapshot

    def close(self) -> None:
        """Let go of the snapshot. The next query takes a fresh one."""
        with self._lock:
            self._snapshot = None

    def interrupt(self, thread_id: int) -> None:
        if cursor := self._running.get(thread_id):
            cursor.interrupt()

    def arrow(self, query: str, params: Params = None) -> "pa.Table":
        return self.run(query, lambda cursor: cursor.sql(query, params=params).to_arrow_table())

    def dicts(self, query: str, params: Params = None) -> list[dict[str, Any]]:
        def fetch(cursor: "DuckDBPyConnection") -> list[dict[str, Any]]:
            names = [column[0] for column in cursor.execute(query, params).description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        return self.run(query, fetch)

    def first(self, query: str, params: Params = None) -> dict[str, Any] | None:
        return next(iter(self.dicts(query, params)), None)

    def column(self, query: str, params: Params = None) -> list[Any]:
        return self.run(query, lambda cursor: [row[0] for row in cursor.execute(query, params).fetchall()])

    def run(self, query: str, fetch: Fetch[Result]) -> Result:
        """`fetch` runs the query on a cursor. If compaction takes a file away, it runs again on the new commit."""
        import duckdb

        if not query.isascii() and re.search("[\ud800-\udfff]", query):
            raise QueryError("the query holds bytes that are not UTF-8; write them as from_hex('ff')")
        for _ in range(_COMMITS_OUTRUN):
            snapshot = self._current()
            try:
                return self._run_on(snapshot, query, fetch)
            except (duckdb.Error, OSError) as error:
                if getattr(error, "errno", None):  # not Arrow's report of a query, but the caller's own output
                    raise
                if isinstance(error, duckdb.InterruptException) or self._current() is snapshot:
                    raise _explain(error, self.root) from error
        raise StoreError(f"{self.root} was compacted again and again during the query; run it once more")

    def _run_on(
        self,
        snapshot: Snapshot,
        query: str,
        fetch: Fetch[Result],
    ) -> Result:
        with snapshot.cursor(query) as cursor:
            _require_one_select(cursor, query)
            self._running[threading.get_ident()] = cursor
            try:
                return fetch(cursor)
            finally:
                del self._running[threading.get_ident()]


def _require_one_select(cursor: "DuckDBPyConnection", query: str) -> None:
    # EXPLAIN ANALYZE runs what follows it, so that is what must be a SELECT.
    statements = cursor.extract_statements(re.sub(r"(?i)^\s*explain\s+(analy[sz]e\s+)?", "", query))
    if not statements:
        raise QueryError("the query is empty; try: SELECT * FROM models")
    if len(statements) > 1 or statements[0].type.name != "SELECT":
        raise QueryError(
            "only a single SELECT can run here, since no query may change the store; "
            "`vocabdb export` makes a DuckDB file of your own to write in"
        )


def _explain(error: Exception, root: Path) -> QueryError | StoreError:
    import duckdb

    message = str(error)
    if isinstance(error, duckdb.InterruptException):
        return QueryError("the query was cancelled")
    if isinstance(error, duckdb.PermissionException):
        return QueryError("queries read only the store; to join other files, use `vocabdb export`")
    if re.search(r"[0-9a-f]{16}\.parquet|TProtocolException|ZSTD|Decompression", message):
        return StoreError(f"a file in {root} is missing or damaged; run `vocabdb verify`")
    if unknown := re.search(r"Table with name \"?(\w+)\"? does not exist", message):
        hint = suggestion(unknown[1], public_views()) or " `vocabdb schema` lists the views."
        return QueryError(f"there is no view named {unknown[1]}.{hint}")
    return QueryError(message.replace(STORED_PREFIX, ""))
