"""Writes Parquet files: the rows of one of the store's tables, or a vocabulary, merge list or character map as a pack.

Worker processes do the encoding, so the store's writer only has to put the bytes on disk.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.connection import open_duckdb
from vocabdb.store.manifest import DATA_FOLDER, DataFile, sha256_of, sync_to_disk
from vocabdb.store.tables import TABLES, Table
from vocabdb_ingest import TOKEN_SCHEMA, Packed, Part, Vocabulary, rules_in

# Level 1 keeps up with the parsers; compaction has the time for more.
FAST, SMALL = 1, 9
_FLAT_TYPES = {"VARCHAR": pa.string(), "INTEGER": pa.int32(), "BLOB": pa.binary(), "DOUBLE": pa.float64()}


@dataclass(frozen=True)
class Pack(Packed):
    """A vocabulary, a merge list or a character map's rules, as the bytes of a finished Parquet file of `table`."""

    table: str

    def __call__(self) -> pa.Table:
        return part_rows(self.table, pq.ParquetFile(pa.BufferReader(self.content)).read())


def part_rows(table: str, rows: pa.Table) -> pa.Table:
    """Convert `rows` as stored in `table` to the in-memory columns of a vocabulary, merge list or character map."""
    if table == "vocab_tokens":
        rows = rows.append_column("bytes", pc.coalesce(rows["raw"], rows["text"].cast(pa.binary())))
    columns = {"vocab_tokens": TOKEN_SCHEMA.names, "merges": ["left_token", "right_token"]}
    return rows.select(columns.get(table, ["source", "target"])).combine_chunks()


def pack_of(part: Part) -> Pack:
    if isinstance(part.source, Pack):
        return part.source
    rows = part.table
    if isinstance(part, Vocabulary):
        raw = pc.if_else(pc.is_null(rows["text"]), rows["bytes"], pa.scalar(None, pa.binary()))
        return _pack("vocab_tokens", part.key, rows.append_column("raw", raw))
    return _pack("merges", part.key, rows.append_column("rank", pa.array(np.arange(len(rows), dtype=np.int32))))


def pack_new(parts: Iterable[Part]) -> None:
    """Encode each vocabulary or merge list in `parts` that is not yet stored as Parquet bytes, in place.

    One vocabulary read from two file formats has one hash, and is encoded only once.
    """
    packs: dict[str, Pack] = {}
    for part in parts:
        if part.is_new:
            packs[part.key] = packs.get(part.key) or pack_of(part)
            part.replace_rows(packs[part.key])


def pack_rules(key: str, charsmap: bytes) -> Pack:
    return _pack("charsmap_rules", key, rules_in(charsmap))


def _pack(name: str, key: str, rows: pa.Table) -> Pack:
    table = TABLES[name]
    sink = pa.BufferOutputStream()
    rows = rows.append_column(table.part_key, pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [key]))
    with parquet_writer(sink, table) as writer:
        writer.write_table(rows.select(arrow_schema(table).names), row_group_size=table.row_group_rows)
    return Pack(sink.getvalue().to_pybytes(), len(rows), name)


@cache
def _connection() -> Any:
    return open_duckdb()


@cache
def _schema_of(empty_select: str) -> pa.Schema:
    with _connection().cursor() as cursor:
        return cursor.sql(empty_select).to_arrow_table().schema


def arrow_schema(table: Table) -> pa.Schema:
    if table.part_key is None:
        return _schema_of(table.empty_select)
    # Workers write packs, and do not load DuckDB. As a dictionary, the key is not hashed again for each row.
    types = {name: _FLAT_TYPES[type_name] for name, type_name in map(str.split, table.columns.split(","))}
    return pa.schema(types | {table.part_key: pa.dictionary(pa.int32(), pa.string())})


def parquet_writer(sink: Any, table: Table, level: int = FAST) -> pq.ParquetWriter:
    schema = arrow_schema(table)
    plain = [name for name in schema.names if name not in table.encodings]
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=level,
        use_dictionary=plain if table.encodings else True,
        column_encoding=table.encodings or None,
        # Bounds help only on the columns that a file is ordered by, and they swell the footer.
        write_statistics=[schema.names[0], *table.order],
        store_schema=False,
    )


def new_path(root: Path, table: Table) -> Path:
    """Return a random path for a new Parquet file of `table`. Nobody reads the file until a commit lists it."""
    return root / DATA_FOLDER / f"{table.name}-{secrets.token_hex(8)}.parquet"


def sealed(path: Path, rows: int, is_compacted: bool = False) -> DataFile:
    sync_to_disk(path)
    return DataFile(path.name, rows, path.stat().st_size, sha256_of(path), is_compacted)


class FileWriter:
    def __init__(self, root: Path, table: Table, level: int = FAST) -> None:
        self._table = table
        self._path = new_path(root, table)
        self._schema = arrow_schema(table)
        self._is_compacted = level == SMALL
        self.rows = 0
        self._writer = parquet_writer(self._path, table, level)

    def write(self, rows: pa.Table) -> None:
        if len(rows):
            self._writer.write_table(rows.cast(self._schema), row_group_size=self._table.row_group_rows)
            self.rows += len(rows)

    def finish(self) -> list[DataFile]:
        """Close the Parquet file and return it in a list. A file with no rows is deleted, and the list is empty."""
        self._writer.close()
        if not self.rows:
            self._path.unlink()
            return []
        return [sealed(self._path, self.rows, self._is_compacted)]

    def abandon(self) -> None:
        try:
            self._writer.close()
        except OSError:
            self._writer.is_open = False  # or its finaliser tries again, and prints a traceback
        self._path.unlink(missing_ok=True)
