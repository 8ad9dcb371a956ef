"""Builds the `token_index` table: tokens sorted by their bytes, so that `find` reads one Parquet row group."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.compaction import write_rows
from vocabdb.store.manifest import DATA_FOLDER, DamagedError, DataFile, require_intact
from vocabdb.store.tables import TABLES
from vocabdb_ingest import flat_bytes, leading_bytes

_TABLE = TABLES["token_index"]
_COPIED = ["vocab_hash", "id", "token", "kind"]
_BYTES_SORTED_AT_ONCE = 64 << 20


def index_files(root: Path, packs: Sequence[DataFile], keys: Collection[str]) -> list[DataFile]:
    """Write and return the `token_index` files for the vocabularies with the hashes `keys`.

    `packs` are the files of `vocab_tokens` in which to look for them.
    """
    wanted = {pack: groups for pack in packs if (groups := _groups_with(root / DATA_FOLDER / pack.name, keys))}
    require_intact(root, wanted)
    tokens = (rows for pack, own in wanted.items() for rows in _row_groups(root / DATA_FOLDER / pack.name, own, keys))
    return [file for rows in _joined(tokens) for file in write_rows(root, _TABLE, _in_order(rows))]


def _groups_with(path: Path, keys: Collection[str]) -> list[int]:
    """Return the row groups of a `vocab_tokens` file that may hold one of the vocabularies `keys`."""
    try:
        metadata = pq.read_metadata(path)
    except (pa.ArrowException, OSError):
        raise DamagedError(f"{path} is missing or damaged; run `vocabdb verify`") from None
    ranges = (metadata.row_group(group).column(0).statistics for group in range(metadata.num_row_groups))
    return [n for n, each in enumerate(ranges) if not each or any(each.min <= key <= each.max for key in keys)]


def _row_groups(path: Path, groups: Sequence[int], keys: Collection[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(path, read_dictionary=["vocab_hash", "kind"]) as file:
        for group in groups:
            rows = file.read_row_group(group, ["raw", "text", *_COPIED], use_threads=False)
            rows = rows.filter(pc.field("vocab_hash").isin([*keys]))
            values = pc.coalesce(rows["raw"], rows["text"].cast(pa.binary()))
            yield rows.select(_COPIED).add_column(0, "bytes", values)


def _joined(groups: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for rows in groups:
        waiting.append(rows)
        if sum(each.nbytes for each in waiting) >= _BYTES_SORTED_AT_ONCE:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _in_order(rows: pa.Table) -> Iterator[pa.Table]:
    """Yield the tokens in `rows` one row group at a time, sorted by their first eight bytes.

    That is order enough for a lookup to skip row groups, and numbers sort far quicker than byte strings.
    """
    data, offsets = flat_bytes(rows["bytes"])
    order = np.argsort(leading_bytes(data, offsets[:-1], np.diff(offsets)))
    size = _TABLE.row_group_rows
    with ThreadPoolExecutor(1) as pool:  # it gathers the next row groups while the caller writes one
        yield from pool.map(rows.take, (order[start : start + size] for start in range(0, len(rows), size)))
