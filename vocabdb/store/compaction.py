"""The rewriting of Parquet files: small ones are merged, and tokens are sorted by their bytes into `token_index`."""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.connection import open_duckdb, scan_sql
from vocabdb.store.manifest import DATA_FOLDER, DamagedError, DataFile, Manifest, require_intact
from vocabdb.store.parquet import FAST, SMALL, FileWriter
from vocabdb.store.tables import TABLES, Table
from vocabdb_ingest import flat_bytes, leading_bytes

# Files of one size class merge when there are this many, so a row is rewritten a few times in its life.
FAN_IN = 6
_SMALLEST_CLASS_BYTES = 64 << 10
_FULL_BYTES = 96 << 20  # a file this large is left as it is
_SORT_MEMORY = "700MB"
_RETIRED_ROWS_KEPT = 2000
_FRESH_PACKS_KEPT = 64

# The column that a table is filtered on, and the values to keep.
Keep = tuple[str, Collection[str]]

_spills_in_use: set[Path] = set()
_TABLE = TABLES["token_index"]
_COPIED = ["vocab_hash", "id", "token", "kind"]
_BYTES_SORTED_AT_ONCE = 64 << 20


@contextmanager
def spilling_duckdb(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a private DuckDB connection for the store's writer, which spills to disk beyond a memory limit."""
    spill = root / ".vocabdb-spill"
    while spill in _spills_in_use:  # two connections would give their files the same names
        spill = spill.with_name(f"{spill.name}-inner")
    _spills_in_use.add(spill)
    try:
        with open_duckdb(memory_limit=_SORT_MEMORY, temp_directory=str(spill)) as connection:
            yield connection
    finally:
        shutil.rmtree(spill, ignore_errors=True)
        _spills_in_use.remove(spill)


def compact_tiers(root: Path, manifest: Manifest, fresh: Collection[DataFile], notify: Callable[[str], None]) -> bool:
    """Merge Parquet files of similar size wherever enough have piled up, and return whether any were merged.

    `manifest` is updated in memory only. The `fresh` files, which this commit wrote, wait for the next commit, so that
    a run does not write each of them twice.
    """
    before = manifest.all_files()
    mutable_rows = sum(manifest.rows(name) for name, table in TABLES.items() if table.is_mutable)
    spared = fresh if len(fresh) < _FRESH_PACKS_KEPT else ()
    try:
        if manifest.rows("retired") > max(_RETIRED_ROWS_KEPT, mutable_rows // 4):
            drop_retired(root, manifest)
        for table in TABLES.values():
            while crowded := _crowded_class([file for file in manifest.files(table.name) if file not in spared]):
                rewrite(root, manifest, table, crowded, level=FAST)
    except DamagedError as error:
        notify(str(error))
    return manifest.all_files() != before


def _crowded_class(files: Sequence[DataFile]) -> list[DataFile]:
    classes: dict[int, list[DataFile]] = defaultdict(list)
    for file in files:
        if file.size < _FULL_BYTES:
            classes[math.ceil(math.log(max(1, file.size / _SMALLEST_CLASS_BYTES), FAN_IN))].append(file)
    return next((members for _, members in sorted(classes.items()) if len(members) >= FAN_IN), [])


def drop_retired(root: Path, manifest: Manifest) -> None:
    for table in TABLES.values():
        if table.is_mutable:
            rewrite(root, manifest, table, manifest.files(table.name), drops_retired=True)
    manifest.tables["retired"] = []


def batches_to_merge(files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """Yield all of `files`, in groups that would each merge into about one full-sized Parquet file."""
    batch: list[DataFile] = []
    for file in sorted(files, key=lambda file: file.size):
        if batch and sum(member.size for member in batch) + file.size > 2 * _FULL_BYTES:
            yield batch
            batch = []
        batch.append(file)
    if batch:
        yield batch


def rewrite(
    root: Path,
    manifest: Manifest,
    table: Table,
    files: Sequence[DataFile],
    *,
    keep: Keep | None = None,
    drops_retired: bool = False,
    level: int = SMALL,
) -> None:
    """Merge `files` of `table` into one new Parquet file, which takes their place in `manifest`.

    `keep` filters the rows by a column's values, and `drops_retired` leaves out the rows marked as deleted.
    """
    retired = manifest.files("retired") if drops_retired else []
    require_intact(root, [*files, *retired])
    batches = sorted_rows(root, table, files, retired) if table.order else row_groups(root, files)
    if keep is not None:
        column = keep[0]
        kept = pa.array(list(keep[1]), pa.string())
        batches = (rows.filter(pc.is_in(rows[column], kept)) for rows in batches)
    merged = write_rows(root, table, batches, level)
    manifest.tables[table.name] = [file for file in manifest.files(table.name) if file not in files] + merged


def write_rows(root: Path, table: Table, batches: Iterable[pa.Table], level: int = FAST) -> list[DataFile]:
    output = FileWriter(root, table, level)
    try:
        for rows in batches:
            output.write(rows)
        return output.finish()
    except BaseException:
        output.abandon()
        raise


def row_groups(root: Path, files: Sequence[DataFile]) -> Iterator[pa.Table]:
    for file in files:
        with pq.ParquetFile(root / DATA_FOLDER / file.name) as pack:
            for index in range(pack.num_row_groups):
                yield pack.read_row_group(index)


def sorted_rows(
    root: Path, table: Table, files: Sequence[DataFile], retired: Sequence[DataFile] = (), distinct: bool = False
) -> Iterator[pa.Table]:
    source = f"({scan_sql(root, table, files)})"
    if retired:
        source += f" ANTI JOIN ({scan_sql(root, TABLES['retired'], retired)}) USING (row_id)"
    query = f"SELECT {'DISTINCT' if distinct else ''} * FROM {source}"
    with spilling_duckdb(root) as connection:
        for batch in connection.sql(f"{query} ORDER BY {', '.join(table.order)}").to_arrow_reader(table.row_group_rows):
            yield pa.Table.from_batches([batch])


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
