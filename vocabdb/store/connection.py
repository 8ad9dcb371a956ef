"""An in-memory DuckDB connection over the Parquet files of one commit, whose queries Ctrl-C can stop."""

import glob
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from vocabdb.store.functions import FUNCTIONS, Tokenise, define
from vocabdb.store.manifest import DATA_FOLDER, UNINDEXED, DataFile, Manifest
from vocabdb.store.migrations.tables import FORMAT_VERSION, has_changed, migrated
from vocabdb.store.search import sql_string
from vocabdb.store.tables import TABLES, Table
from vocabdb.store.views import load_views

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

STORED_PREFIX = "_stored_"
_SAFE_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
}


def open_duckdb(path: str | Path = ":memory:", **settings: str | bool) -> "DuckDBPyConnection":
    """Open a DuckDB connection that loads no extensions and prints no progress bar."""
    import duckdb

    connection = duckdb.connect(path, config={**_SAFE_SETTINGS, **settings})
    connection.execute("SET enable_progress_bar = false")
    return connection


def scan_sql(root: Path, table: Table, files: Sequence[DataFile]) -> str:
    """Return the SQL that reads `files` with the current columns of `table`, whichever release wrote them."""
    by_version: dict[int, list[Path]] = {}
    for file in files:
        version = file.format_version if has_changed(table.name, file.format_version) else FORMAT_VERSION
        by_version.setdefault(version, []).append(root / DATA_FOLDER / file.name)
    scans = [paths_sql(table, paths, version) for version, paths in by_version.items()]
    return " UNION ALL ".join(scans) or table.empty_select


def paths_sql(table: Table, paths: Sequence[Path], version: int = FORMAT_VERSION) -> str:
    if not paths:
        return table.empty_select
    quoted = ", ".join(sql_string(glob.escape(str(path))) for path in paths)
    return migrated(table.name, version, f"SELECT * FROM read_parquet([{quoted}], hive_partitioning = false)")


def live_rows_sql(root: Path, manifest: Manifest, table: Table) -> str:
    scan = scan_sql(root, table, manifest.files(table.name))
    if table.name == "token_index" and (keys := manifest.state.get(UNINDEXED)):
        tokens = scan_sql(root, TABLES["vocab_tokens"], manifest.files("vocab_tokens"))
        return (
            f"{scan} UNION ALL {as_index_sql(f'({tokens})')} WHERE vocab_hash IN ({', '.join(map(sql_string, keys))})"
        )
    if not table.is_mutable or not manifest.files("retired"):
        return scan
    retired = scan_sql(root, TABLES["retired"], manifest.files("retired"))
    return f"SELECT * FROM ({scan}) ANTI JOIN ({retired}) USING (row_id)"


def as_index_sql(tokens: str) -> str:
    """Return the SQL that gives the rows of `tokens`, a source like `vocab_tokens`, the columns of `token_index`."""
    return f"SELECT coalesce(raw, encode(text)) AS bytes, vocab_hash, id, token, kind FROM {tokens}"


class DataView(NamedTuple):
    """A user's data file that SQL may read as a view (`--data`): its path, and the query that reads its rows."""

    path: str
    query: str


class Connection:
    """A DuckDB connection with the store's views.

    Views are made when a query first names them: binding them all would triple a short command's time.
    """

    def __init__(
        self, root: Path, manifest: Manifest, tokenise: Tokenise | None, views: Mapping[str, DataView]
    ) -> None:
        self.manifest = manifest
        self._tokenise = tokenise
        self._views = load_views()
        self._tables = {
            STORED_PREFIX + name: f"CREATE VIEW {STORED_PREFIX}{name} AS {live_rows_sql(root, manifest, table)}"
            for name, table in TABLES.items()
        }
        self._data = {name: f'CREATE VIEW "{name}" AS {view.query}' for name, view in views.items()}
        self._made: set[str] = set()
        self._lock = threading.Lock()
        self._folder = str(root / DATA_FOLDER)
        self._files = [view.path for view in views.values()]

    @cached_property
    def _connection(self) -> "DuckDBPyConnection":
        """The DuckDB connection, opened at the first query. It can read only the store and the `--data` files."""
        connection = open_duckdb()
        readable = ", ".join(sql_string(path) for path in {self._folder, glob.escape(self._folder)})
        files = ", ".join(sql_string(path) for file in self._files for path in {file, glob.escape(file)})
        connection.execute(
            f"""SET allowed_directories = [{readable}]; SET allowed_paths = [{files}];
            SET GLOBAL parquet_metadata_cache = true;
            SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true"""
        )
        return connection

    def cursor(self, query: str) -> "DuckDBPyConnection":
        """Return a DuckDB cursor for `query`, after creating the views and functions that the query names."""
        with self._lock:
            for name in _needed_by(query):
                if name not in self._made:
                    self._connection.execute(self._tables.get(name) or self._views[name].sql)
                    self._made.add(name)
            while self._data:
                self._connection.execute(self._data.popitem()[1])
            for name in FUNCTIONS.keys() - self._made if self._tokenise else ():
                if self._tokenise and _calls_with_a_model(query, name):
                    define(self._connection, name, self._tokenise)
                    self._made.add(name)
            return self._connection.cursor()


def tables_read_by(query: str) -> set[str]:
    """Return the names of the store's tables that `query` may read, directly or through views."""
    tables = {name.removeprefix(STORED_PREFIX) for name in _needed_by(query) if name.startswith(STORED_PREFIX)}
    if any(TABLES[name].is_mutable for name in tables):
        tables.add("retired")
    if "token_index" in tables:
        tables.add("vocab_tokens")
    return tables


def _needed_by(query: str) -> list[str]:
    """Return the views that `query` names and those that they read, each after the ones that it needs."""
    sources = _sources()
    if re.search(r"(?i)\b(show|describe|information_schema|duckdb_\w+|query\w*)\b", query):  # it lists the catalog
        named = {*sources}
    else:
        named = {*re.findall(r"\w+", query.lower())} & sources.keys()
    needed: dict[str, None] = {}

    def add(name: str) -> None:
        if name not in needed:
            for source in sources[name]:
                add(source)
            needed[name] = None

    for name in sorted(named):
        add(name)
    return [*needed]


@cache
def _sources() -> dict[str, list[str]]:
    """Return, for each view and `_stored_` table, the views and tables that it reads."""
    views = load_views()
    sources: dict[str, list[str]] = {name: [] for name in (*views, *(STORED_PREFIX + table for table in TABLES))}
    for name, view in views.items():
        # Only what follows FROM or JOIN: columns such as `files` share their names with views.
        read = {*re.findall(r"(?:FROM|JOIN)\s+(\w+)", view.source)} - {name}
        sources[name] = sorted(read & sources.keys())
    return sources


def _calls_with_a_model(query: str, function: str) -> bool:
    """Return whether `query` calls vocabdb's `function(model, x)`, and not DuckDB's one-argument namesake.

    vocabdb's SQL functions load Arrow and NumPy, for which a plain call of `encode(text)` must not wait.
    """
    calls = re.finditer(rf"""(?i)(\.?)\b{function}\b"?\s*(\((?:'[^']*'|[^(),'])*\))?""", query)
    return any(is_chained or not has_one_argument for is_chained, has_one_argument in map(re.Match.groups, calls))


Result = TypeVar("Result")


@contextmanager
def ctrl_c_as_interrupt() -> Iterator[None]:
    """Turn DuckDB's error for Ctrl-C into KeyboardInterrupt, for the short statements that set a connection up."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # DuckDB's word for Ctrl-C
            raise
        raise KeyboardInterrupt from None


def interruptible(cursor: "DuckDBPyConnection", work: Callable[[], Result]) -> Result:
    """Run `work` in another thread, so that Ctrl-C can interrupt its query.

    DuckDB looks for a signal only between its tasks, and one task can last as long as the query.
    """
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        return work()
    pool = ThreadPoolExecutor(1)
    running = pool.submit(work)
    pool.shutdown(wait=False)
    try:
        return running.result()
    except KeyboardInterrupt:
        while wait([running], 0.02).not_done:
            cursor.interrupt()
        raise
