"""Merging files, so that a year of nightly commits leaves few of them."""

import math
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vocabdb.store.manifest import DATA_FOLDER, DataFile, Manifest
from vocabdb.store.parquet import FAST, SMALL, FileWriter
from vocabdb.store.snapshot import open_duckdb, scan_sql
from vocabdb.store.tables import TABLES, Table

# Files of one size class merge when there are this many, so a row is rewritten a few times in its life.
FAN_IN = 6
_SMALLEST_CLASS_BYTES = 64 << 10
_FULL_BYTES = 96 << 20  # a file this large is left as it is
_SORT_MEMORY = "700MB"
_RETIRED_ROWS_KEPT = 2000

# The column that a table is filtered on, and the values to keep.
Keep = tuple[str, Collection[str]]


@contextmanager
def _sorter(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    spill = root / ".vocabdb-spill"
    try:
        with open_duckdb(memory_limit=_SORT_MEMORY, temp_directory=str(spill)) as connection:
            yield connection
    finally:
        shutil.rmtree(spill, ignore_errors=True)


def in_order(rows: pa.Table, table: Table) -> pa.Table:
    if len(rows) < table.row_group_rows:
        return rows.sort_by([(column, "ascending") for column in table.order])
    with open_duckdb() as connection:  # several times faster on strings
        return connection.from_arrow(rows).order(", ".join(table.order)).to_arrow_table()


def compact_tiers(root: Path, manifest: Manifest) -> bool:
    """Do the merges that are due, changing `manifest` but not publishing it. Say whether there were any."""
    before = manifest.all_files()
    mutable_rows = sum(manifest.rows(name) for name, table in TABLES.items() if table.is_mutable)
    if manifest.rows("retired") > max(_RETIRED_ROWS_KEPT, mutable_rows // 4):
        drop_retired(root, manifest)
    for table in TABLES.values():
        while crowded := _crowded_class(manifest.files(table.name)):
            rewrite(root, manifest, table, crowded, level=FAST)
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
    """All the files, in groups that each make about one full file."""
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
    """Replace these files of the table with one."""
    output = FileWriter(root, table, level)
    try:
        retired = manifest.files("retired") if drops_retired else []
        for rows in _sorted_rows(root, table, files, retired) if table.order else _row_groups(root, files):
            if keep is not None:
                rows = rows.filter(pc.is_in(rows[keep[0]], pa.array(list(keep[1]), pa.string())))
            output.write(rows)
        merged = output.finish()
    except BaseException:
        output.abandon()
        raise
    manifest.tables[table.name] = [file for file in manifest.files(table.name) if file not in files] + merged


def _row_groups(root: Path, files: Sequence[DataFile]) -> Iterator[pa.Table]:
    for file in files:
        with pq.ParquetFile(root / DATA_FOLDER / file.name) as pack:
            for index in range(pack.num_row_groups):
                yield pack.read_row_group(index)


def _sorted_rows(
    root: Path, table: Table, files: Sequence[DataFile], retired: Sequence[DataFile]
) -> Iterator[pa.Table]:
    source = f"({scan_sql(root, table, files)})"
    if retired:
        source += f" ANTI JOIN ({scan_sql(root, TABLES['retired'], retired)}) USING (row_id)"
    with _sorter(root) as connection:
        rows = connection.sql(f"SELECT * FROM {source} ORDER BY {', '.join(table.order)}")
        for batch in rows.to_arrow_reader(table.row_group_rows):
            yield pa.Table.from_batches([batch])
