"""Writing one data file."""

import hashlib
import secrets
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb.store.manifest import DATA_FOLDER, DataFile, sync_to_disk
from vocabdb.store.snapshot import open_duckdb
from vocabdb.store.tables import TABLES, Table

# Level 1 keeps up with the parsers; compaction has the time for more.
FAST, SMALL = 1, 9


@cache
def _schemas() -> dict[str, pa.Schema]:
    with open_duckdb() as connection:
        return {name: connection.sql(t.empty_select).to_arrow_table().schema for name, t in TABLES.items()}


def arrow_schema(table: Table) -> pa.Schema:
    """A part's key is the same in all its rows. As a dictionary it is not hashed again for each of them."""
    schema = _schemas()[table.name]
    if table.part_key is None:
        return schema
    key = pa.field(table.part_key, pa.dictionary(pa.int32(), pa.string()))
    return schema.set(schema.get_field_index(table.part_key), key)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class FileWriter:
    """A new file with a name of its own. Nobody reads it until a manifest names it."""

    def __init__(self, root: Path, table: Table, level: int = FAST) -> None:
        self._table = table
        self._path = root / DATA_FOLDER / f"{table.name}-{secrets.token_hex(8)}.parquet"
        self._schema = arrow_schema(table)
        self._is_compacted = level == SMALL
        self.rows = 0
        plain = [name for name in self._schema.names if name not in table.encodings]
        self._writer = pq.ParquetWriter(
            self._path,
            self._schema,
            compression="zstd",
            compression_level=level,
            use_dictionary=plain if table.encodings else True,
            column_encoding=table.encodings or None,
            # Bounds help only on the columns that a file is ordered by, and they swell the footer.
            write_statistics=[self._schema.names[0], *table.order],
            store_schema=False,
        )

    def write(self, rows: pa.Table) -> None:
        if len(rows):
            self._writer.write_table(rows.cast(self._schema), row_group_size=self._table.row_group_rows)
            self.rows += len(rows)

    def finish(self) -> list[DataFile]:
        """The file, or none if it has no rows."""
        self._writer.close()
        if not self.rows:
            self._path.unlink()
            return []
        sync_to_disk(self._path)
        size = self._path.stat().st_size
        return [DataFile(self._path.name, self.rows, size, sha256_of(self._path), self._is_compacted)]

    def abandon(self) -> None:
        try:
            self._writer.close()
        except OSError:
            self._writer.is_open = False  # or its finaliser tries again, and prints a traceback
        self._path.unlink(missing_ok=True)
