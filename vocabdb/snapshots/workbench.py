"""The private DuckDB connection in which `publish` and `pull` compare the store's rows with a snapshot's."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.compaction import spilling_duckdb, write_rows
from vocabdb.store.connection import ctrl_c_as_interrupt, live_rows_sql, paths_sql
from vocabdb.store.manifest import DataFile
from vocabdb.store.migrations.tables import FORMAT_VERSION
from vocabdb.store.tables import KEY_OF, TABLES
from vocabdb.store.writer import Writer

# These have long rows, which would make one file too large.
_ROWS_A_FILE = {"bundles": 200_000, "readings": 100_000, "templates": 100_000, "checks": 200_000}


def identity_of(table: str) -> str:
    """Return the SQL expression that identifies an item of `table`, which is usually its content hash column.

    In `readings` it adds the format and the parser version, since one file can be parsed in several ways.
    """
    return "concat_ws(' ', content_key, reader_version, format)" if table == "readings" else KEY_OF[table]


class Workbench:
    """A private DuckDB connection in which `publish` and `pull` compare the store's rows with a snapshot's.

    The view `own_TABLE` has the store's current rows, and `their_TABLE` has the snapshot's.
    """

    def __init__(self, writer: Writer, connection: duckdb.DuckDBPyConnection) -> None:
        self.writer = writer
        self._connection = connection
        self.refresh(*TABLES)

    def refresh(self, *tables: str) -> None:
        """Update the `own_TABLE` views of `tables` to include the writer's uncommitted rows."""
        self.writer.flush()
        for name in tables:
            self.view(f"own_{name}", live_rows_sql(self.writer.root, self.writer.manifest, TABLES[name]))

    def files(self, table: str) -> list[DataFile]:
        return self.writer.manifest.files(table)

    def view(self, name: str, query: str) -> None:
        self._connection.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def view_theirs(self, table: str, paths: Sequence[Path], version: int = FORMAT_VERSION) -> None:
        self.view(f"their_{table}", paths_sql(TABLES[table], paths, version))

    def keep(self, name: str, query: str, params: Any = None) -> int:
        """Save the rows of `query` as the scratch table `name`, and return their number."""
        return int(self.column(f"CREATE OR REPLACE TABLE {name} AS {query}", params)[0])

    def lend(self, name: str, rows: pa.Table) -> None:
        self._connection.register(name, rows)

    def column(self, query: str, params: Any = None) -> list[Any]:
        return [row[0] for row in self._connection.execute(query, params).fetchall()]

    def dicts(self, query: str, params: Any = None) -> list[dict[str, Any]]:
        return list(self._connection.sql(query, params=params).to_arrow_table().to_pylist())

    def write(self, name: str, query: str, edit: Callable[[pa.Table], pa.Table] | None = None) -> list[DataFile]:
        """Write the rows of `query` as new, uncommitted Parquet files of the table `name`, and return those files."""
        table = TABLES[name]
        rows = self._connection.sql(f"FROM ({query}) ORDER BY {', '.join(table.order)}")
        batches: Iterator[pa.Table] = (pa.Table.from_batches([b]) for b in rows.to_arrow_reader(table.row_group_rows))
        batches = batches if edit is None else map(edit, batches)
        files: list[DataFile] = []
        while written := write_rows(self.writer.root, table, _first(batches, _ROWS_A_FILE.get(name, float("inf")))):
            files += written
        return files

    def append(self, table: str, query: str) -> None:
        """Add the rows of `query` to the store's `table`. A row that has a `row_id` replaces the row with that id."""
        manifest = self.writer.manifest
        count = self.keep("appended", query)
        self.writer.add_files("retired", self.write("retired", "SELECT row_id FROM appended WHERE row_id IS NOT NULL"))
        numbered = f"SELECT * REPLACE ({manifest.next_row_id} + rowid AS row_id) FROM appended"
        self.writer.add_files(table, self.write(table, numbered))
        manifest.next_row_id += count
        self.refresh(table)

    def write_part_of(self, name: str, path: Path, keys: Collection[str]) -> list[DataFile]:
        """Copy the rows of the Parquet file `path` whose content hash is in `keys` to a new file of the table `name`.

        The rows keep their order, and the new file is not yet committed.
        """
        table = TABLES[name]
        return write_rows(self.writer.root, table, _rows_with(path, name, pa.array(list(keys), pa.string())))


@contextmanager
def open_workbench(writer: Writer) -> Iterator[Workbench]:
    with ctrl_c_as_interrupt(), spilling_duckdb(writer.root) as connection:
        connection.execute("SET parquet_metadata_cache = true")
        yield Workbench(writer, connection)


def _first(batches: Iterator[pa.Table], most: float) -> Iterator[pa.Table]:
    for rows in batches:
        yield rows
        if (most := most - len(rows)) <= 0:
            return


def _rows_with(path: Path, name: str, keys: pa.Array) -> Iterator[pa.Table]:
    table = TABLES[name]
    gathered = []
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            is_wanted = pc.is_in(file.read_row_group(group, [KEY_OF[name]])[0], keys)
            if pc.any(is_wanted).as_py():
                gathered.append(file.read_row_group(group).filter(is_wanted))
            if gathered and (table.part_key or sum(map(len, gathered)) >= table.row_group_rows):
                yield pa.concat_tables(gathered)
                gathered = []
    if gathered:
        yield pa.concat_tables(gathered)


def rows_by_key(path: Path, table: str) -> dict[str, int]:
    """Count the rows of each vocabulary, merge list or character map in a Parquet file, by content hash.

    The rows are read, since the file's own statistics may lie.
    """
    column = KEY_OF[table]
    counts = Counter[str]()
    with pq.ParquetFile(path, read_dictionary=[column]) as file:
        for group in range(file.num_row_groups):
            for chunk in file.read_row_group(group, [column], use_threads=False)[0].chunks:
                counts.update(_tally(chunk))
    return dict(+counts)


def _tally(keys: pa.DictionaryArray) -> dict[str, int]:
    """Count how often each value occurs in `keys`. A NULL among them raises ArrowInvalid."""
    found = np.bincount(keys.indices.to_numpy(), minlength=len(keys.dictionary))
    return dict(zip(keys.dictionary.to_pylist(), found.tolist(), strict=True))
