"""Restores a lost or damaged manifest.json, the store's list of its files, from the backup or the data files."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb.errors import StoreError
from vocabdb.store import compaction
from vocabdb.store.lock import writer_lock
from vocabdb.store.manifest import (
    ASIDE_FOLDER,
    COPY_NAME,
    MANIFEST_NAME,
    UNINDEXED,
    DataFile,
    Manifest,
    ManifestLostError,
    own_files,
    read_manifest,
    sha256_of,
    table_of,
    write_manifest,
)
from vocabdb.store.migrations.tables import version_of_file
from vocabdb.store.reader import Reader
from vocabdb.store.tables import TABLES, Table

_NOT_INDEXED = """
    SELECT vocab_hash, count(*) AS size FROM _stored_vocab_tokens
    WHERE vocab_hash NOT IN (SELECT vocab_hash FROM _stored_token_index) GROUP BY ALL"""


def recover_manifest(root: Path, wait: float, notify: Callable[[str], None]) -> None:
    """Restore manifest.json, the store's list of its files, if it is missing or damaged. Otherwise do nothing."""
    if _is_lost(root):
        with writer_lock(root, "verify --repair", wait, notify):
            if _is_lost(root):
                notify(_recover(root))


def _is_lost(root: Path) -> bool:
    try:
        read_manifest(root)
    except ManifestLostError:
        return True
    return False


def _recover(root: Path) -> str:
    if (root / MANIFEST_NAME).exists():
        (root / ASIDE_FOLDER).mkdir(exist_ok=True)
        shutil.copyfile(root / MANIFEST_NAME, root / ASIDE_FOLDER / MANIFEST_NAME)
    with suppress(StoreError):
        write_manifest(root, read_manifest(root, COPY_NAME))
        return f"the manifest was restored from {COPY_NAME}"
    write_manifest(root, _from_files(root))
    return (
        "the manifest was rebuilt from the data files, so their recorded hashes are lost, "
        "and `sync` has forgotten where it left off"
    )


def _from_files(root: Path) -> Manifest:
    """Rebuild the store's list of current files (its manifest) from the Parquet files on disk.

    Superseded files may lie among the current ones, so each table is written again without duplicate rows.
    """
    found: dict[str, list[DataFile]] = defaultdict(list)
    for path in own_files(root):
        with suppress(pa.ArrowInvalid):  # a killed writer's unfinished file
            rows = pq.read_metadata(path).num_rows
            name = str(table_of(path.name))
            size = path.stat().st_size
            version = version_of_file(name, path)
            found[name].append(DataFile(path.name, rows, size, sha256_of(path), format_version=version))
    manifest = Manifest()
    for name, files in found.items():
        table = TABLES[name]
        is_pack = not table.order
        batches = (
            _each_part_once(root, table, files) if is_pack else compaction.sorted_rows(root, table, files, (), True)
        )
        manifest.tables[name] = compaction.write_rows(root, table, batches)
    reader = Reader(root, manifest)
    manifest.state[UNINDEXED] = {row["vocab_hash"]: row["size"] for row in reader.dicts(_NOT_INDEXED)}
    with_ids = [name for name, table in TABLES.items() if table.columns.startswith("row_id")]
    manifest.next_row_id = 1 + max(_highest(reader, name, "row_id") for name in with_ids)
    manifest.next_run = 1 + _highest(reader, "runs", "run")
    return manifest


def _highest(reader: Reader, table: str, column: str) -> int:
    return int(reader.column(f"SELECT coalesce(max({column}), 0) FROM _stored_{table}")[0])


def _each_part_once(root: Path, table: Table, files: Sequence[DataFile]) -> Iterator[pa.Table]:
    holders: dict[str, DataFile] = {}
    for file in files:
        for rows in compaction.row_groups(root, [file]):
            if holders.setdefault(rows[table.part_key][0].as_py(), file) == file:
                yield rows
