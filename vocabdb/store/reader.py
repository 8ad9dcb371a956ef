"""Runs read-only SQL on the store's newest commit, without taking a lock.

DuckDB loads at the first query, since a command on a path may have none.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from vocabdb.errors import QueryError, StoreError, suggestion
from vocabdb.store.connection import (
    STORED_PREFIX,
    Connection,
    DataView,
    ctrl_c_as_interrupt,
    interruptible,
    tables_read_by,
)
from vocabdb.store.functions import Tokenise
from vocabdb.store.integrity import Verified
from vocabdb.store.manifest import MANIFEST_NAME, DamagedError, Manifest, read_manifest
from vocabdb.store.views import public_views
from vocabdb.text import unique_names

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


Params = Sequence[Any] | Mapping[str, Any] | None
Result = TypeVar("Result")
Fetch = Callable[["DuckDBPyConnection"], Result]
Consume = Callable[[list[str], Iterator[tuple[Any, ...]]], Result]
_COMMITS_OUTRUN = 20
_ROWS_A_FETCH = 10_000
# Functions that write files, change the engine, or run SQL that they are given as a value.
_ACTING_FUNCTION = re.compile(r"query|json_execute_\w+|(en|dis)able_\w+|\w+_grammar_extension|\w+_external_resource\w*")


class Reader:
    """Runs read-only SQL on the store's newest commit. It is safe to share between threads.

    Given a `manifest` (a list of data files), it reads those files and ignores later commits. `tokenise` implements the
    SQL functions such as `encode`, and `views` are the user's own data files.
    """

    def __init__(
        self,
        root: Path,
        manifest: Manifest | None = None,
        tokenise: Tokenise | None = None,
        views: Mapping[str, DataView] | None = None,
    ) -> None:
        self.root = root
        self._tokenise = tokenise
        self._views = views or {}
        self._manifest = manifest
        self._connection: Connection | None = None
        self._stamp: tuple[int, ...] = ()
        self._verified = Verified(root)
        self._lock = threading.Lock()
        self._running: dict[DuckDBPyConnection, int] = {}

    @property
    def manifest(self) -> Manifest:
        return self._current().manifest

    def _current(self) -> Connection:
        with self._lock:
            try:
                status = (self.root / MANIFEST_NAME).stat()
                stamp: tuple[int, ...] = (status.st_ino, status.st_mtime_ns, status.st_size)
            except OSError:
                stamp = ()
            if self._connection is None or stamp != self._stamp:
                manifest = self._manifest or read_manifest(self.root)
                self._connection = Connection(self.root, manifest, self._tokenise, self._views)
                self._stamp = stamp
            return self._connection

    def close(self) -> None:
        """Drop the DuckDB connection. The next query opens a fresh one."""
        with self._lock:
            self._connection = None

    def interrupt(self, thread_id: int) -> None:
        import duckdb

        for cursor, thread in self._running.copy().items():
            if thread == thread_id:
                with suppress(duckdb.ConnectionException):  # its query has just ended
                    cursor.interrupt()

    def arrow(self, query: str, params: Params = None, limit: int | None = None) -> "pa.Table":
        def fetch(cursor: "DuckDBPyConnection") -> "pa.Table":
            rows = cursor.sql(query, params=params)
            return (rows if limit is None else rows.limit(limit)).to_arrow_table()

        return self.run(query, fetch)

    def unverified(self, query: str, params: Params) -> "pa.Table":
        """Run `query` without hashing the files that it reads, for a caller who checks the result against its key."""

        def fetch(cursor: "DuckDBPyConnection") -> "pa.Table":
            return interruptible(cursor, lambda: cursor.sql(query, params=params).to_arrow_table())

        return self._run(query, fetch, verifies=False)

    def stream(self, query: str, params: Params, consume: Consume[Result]) -> Result:
        has_started = False

        def fetch(cursor: "DuckDBPyConnection") -> Result:
            nonlocal has_started
            if has_started:
                raise QueryError("the store was compacted while the rows were read; run the query again")
            first = interruptible(cursor, lambda: cursor.execute(query, params).fetchmany(_ROWS_A_FETCH))
            has_started = True
            return consume([column[0] for column in cursor.description], _all_rows(first, cursor))

        return self._run(query, fetch)  # the consumer stays on the caller's thread

    def dicts(self, query: str, params: Params = None) -> list[dict[str, Any]]:
        def fetch(cursor: "DuckDBPyConnection") -> list[dict[str, Any]]:
            names = unique_names([column[0] for column in cursor.execute(query, params).description])
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        return self.run(query, fetch)

    def first(self, query: str, params: Params = None) -> dict[str, Any] | None:
        return next(iter(self.dicts(query, params)), None)

    def column(self, query: str, params: Params = None) -> list[Any]:
        return self.run(query, lambda cursor: [row[0] for row in cursor.execute(query, params).fetchall()])

    def run(self, query: str, fetch: Fetch[Result]) -> Result:
        """Call `fetch` with a DuckDB cursor that is ready to run `query`, and return its result.

        If compaction deletes a file meanwhile, `fetch` is called again on the new commit.
        """
        return self._run(query, lambda cursor: interruptible(cursor, partial(fetch, cursor)))

    def _run(self, query: str, fetch: Fetch[Result], verifies: bool = True) -> Result:
        import duckdb

        if not query.isascii() and re.search("[\ud800-\udfff]", query):
            raise QueryError("the query holds bytes that are not UTF-8; write them as from_hex('ff')")
        for _ in range(_COMMITS_OUTRUN):
            connection = self._current()
            try:
                if verifies:
                    self._verified.require(connection.manifest, tables_read_by(query))
                return self._run_on(connection, query, fetch)
            except DamagedError:
                if self._current() is connection:
                    raise
            except (duckdb.Error, OSError) as error:
                if getattr(error, "errno", None):  # not Arrow's report of a query, but the caller's own output
                    raise
                if isinstance(error, duckdb.InterruptException) or self._current() is connection:
                    raise _explain(error, self.root) from error
        raise StoreError(f"{self.root} was compacted again and again during the query; run it once more")

    def _run_on(
        self,
        connection: Connection,
        query: str,
        fetch: Fetch[Result],
    ) -> Result:
        with ctrl_c_as_interrupt(), connection.cursor(query) as cursor:
            require_reading(cursor, query)
            thread = threading.get_ident()
            self._running[cursor] = thread  # a consumer of `stream` may run a second query on its thread
            try:
                return fetch(cursor)
            finally:
                del self._running[cursor]


def _all_rows(batch: list[tuple[Any, ...]], cursor: "DuckDBPyConnection") -> Iterator[tuple[Any, ...]]:
    is_json = [str(column[1]) == "JSON" for column in cursor.description]
    while batch:
        yield from (_with_json_parsed(row, is_json) for row in batch) if any(is_json) else batch
        batch = interruptible(cursor, partial(cursor.fetchmany, _ROWS_A_FETCH))


def _with_json_parsed(row: tuple[Any, ...], is_json: list[bool]) -> tuple[Any, ...]:
    return tuple(json.loads(v) if parses and v is not None else v for v, parses in zip(row, is_json, strict=True))


def _explain(error: Exception, root: Path) -> QueryError | StoreError:
    import duckdb

    message = str(error)
    if isinstance(error, duckdb.InterruptException):
        return QueryError("the query was cancelled")
    if isinstance(error, duckdb.PermissionException):
        return QueryError("queries read only the store and the files that --data names, as in --data mine=FILE")
    if isinstance(error, duckdb.InvalidInputException) and re.search(r"CSV Error|Malformed JSON in file", message):
        cause = "it is not UTF-8" if re.search("(?i)invalid (unicode|utf-8)", message) else message.partition("\n")[0]
        return QueryError(f"a file of --data cannot be read: {cause}; `vocabdb audit` lists its bad rows")
    if ours := re.search(r"executing the UDF: (?:Target|Store|Damaged)Error: (.*)", message):
        return QueryError(ours[1])
    if re.search(r"[0-9a-f]{16}\.parquet|TProtocolException|ZSTD|Decompression", message):
        return StoreError(f"a file in {root} is missing or damaged; run `vocabdb verify`")
    if unknown := re.search(r"Table with name \"?(\w+)\"? does not exist", message):
        hint = suggestion(unknown[1], public_views()) or " `vocabdb schema` lists the views."
        return QueryError(f"there is no view named {unknown[1]}.{hint}")
    return QueryError(message.replace(STORED_PREFIX, ""))


def require_reading(cursor: "DuckDBPyConnection", query: str) -> None:
    # EXPLAIN ANALYZE runs what follows it, so that is what must be a SELECT.
    statements = cursor.extract_statements(re.sub(r"(?i)^\s*explain\s+(analy[sz]e\s+)?", "", query))
    if not statements:
        raise QueryError("the query is empty; try: SELECT * FROM models")
    words = _words(query)
    # DuckDB runs a PIVOT as several statements, the first of which finds the columns.
    kind = statements[0].type.name
    is_select = kind == "SELECT" or (kind == "MULTI" and words[0] in ("pivot", "select", "from", "with", "("))
    calls = (name.strip('"') for name, following in pairwise(words) if following == "(")
    # A SELECT can hold a COPY in its WITH clause.
    acts = {"copy", "to"} <= {*words} or any(map(_ACTING_FUNCTION.fullmatch, calls))
    if len(statements) > 1 or not is_select or acts:
        raise QueryError(
            "only a single SELECT can run here, since no query may change the store; "
            "`vocabdb export` makes a DuckDB file of your own to write in"
        )


def _words(query: str) -> list[str]:
    """Return the lower-cased tokens of a SQL query as DuckDB splits it, without comments. Strings keep their quotes."""
    import duckdb

    content = query.encode()
    tokens = duckdb.tokenize(query)
    ends = [start for start, _ in tokens[1:]] + [len(content)]
    return [
        content[start:end].decode(errors="replace").strip().lower()
        for (start, kind), end in zip(tokens, ends, strict=True)
        if kind.name != "comment"
    ]
