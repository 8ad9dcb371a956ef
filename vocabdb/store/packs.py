"""Encodes a vocabulary, a merge list or a character map's rules as a Parquet file in memory, called a pack.

Worker processes do the encoding, so the store's writer only has to put the bytes on disk.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.parquet import arrow_schema, parquet_writer
from vocabdb.store.tables import TABLES
from vocabdb_ingest import TOKEN_SCHEMA, Packed, Part, Vocabulary, rules_in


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
    table, sink = TABLES[name], pa.BufferOutputStream()
    rows = rows.append_column(table.part_key, pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [key]))
    with parquet_writer(sink, table) as writer:
        writer.write_table(rows.select(arrow_schema(table).names), row_group_size=table.row_group_rows)
    return Pack(sink.getvalue().to_pybytes(), len(rows), name)
