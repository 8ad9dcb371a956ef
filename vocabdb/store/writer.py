"""Writes changes to the store in atomic commits: readers see nothing until `commit`, and then all of it."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from vocabdb.errors import StoreError
from vocabdb.store import compaction
from vocabdb.store.compaction import index_files
from vocabdb.store.lock import writer_lock
from vocabdb.store.manifest import (
    DATA_FOLDER,
    MANIFEST_NAME,
    UNINDEXED,
    DamagedError,
    DataFile,
    own_files,
    read_manifest,
    require_intact,
    write_manifest,
)
from vocabdb.store.parquet import Pack, arrow_schema, new_path, sealed
from vocabdb.store.reader import Reader
from vocabdb.store.tables import TABLES

GRACE_SECONDS = 3600.0
UNINDEXED_ROWS = 2_000_000  # `find` scans so many tokens in about a tenth of a second
# A writer copies rows of these tables into new rows, so it checks their files for damage first.
_COPIED_TABLES = ("revisions", "bundles", "repos", "sightings", "retired")


class Writer:
    """Buffers new rows and files, and commits them to the store. A store has one writer at a time.

    Get it from `open_writer`, and use it from one thread. `reader` sees only what has been committed.
    """

    def __init__(self, reader: Reader, notify: Callable[[str], None]) -> None:
        self.reader = reader
        self.root = reader.root
        self.manifest = read_manifest(self.root)
        self.pending_rows = 0
        self._notify = notify
        self._committed = {file.name for file in self.manifest.all_files()}
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._packs: dict[str, list[DataFile]] = defaultdict(list)
        self._fresh: list[DataFile] = []

    def add_row(self, table: str, row: dict[str, Any]) -> int:
        """Buffer `row` for `table`, and return the `row_id` that it gets if the table's rows can be replaced."""
        row_id = self.manifest.next_row_id
        if TABLES[table].is_mutable:
            row = row | {"row_id": row_id}
            self.manifest.next_row_id += 1
        self._rows[table].append(row)
        self.pending_rows += 1
        return row_id

    def add_pack(self, pack: Pack) -> None:
        if pack.rows:
            path = new_path(self.root, TABLES[pack.table])
            path.write_bytes(pack.content)
            self._packs[pack.table].append(sealed(path, pack.rows))
            self.pending_rows += pack.rows

    def add_files(self, table: str, files: list[DataFile]) -> None:
        self.manifest.tables[table] = self.manifest.files(table) + files

    def retire(self, row_ids: Iterable[int]) -> None:
        for row_id in row_ids:
            self.add_row("retired", {"row_id": row_id})

    def index_later(self, key: str, size: int) -> None:
        """Note that the new vocabulary with the hash `key` is not in `token_index`, so that `find` scans it."""
        self.manifest.state.setdefault(UNINDEXED, {})[key] = size

    def index(self) -> None:
        """Add every flushed vocabulary that `token_index` lacks. The caller must then commit."""
        if keys := self.manifest.state.get(UNINDEXED):
            self.add_files("token_index", index_files(self.root, self.manifest.files("vocab_tokens"), keys))
        self.manifest.state.pop(UNINDEXED, None)

    def commit(self) -> None:
        """Make everything added so far visible to readers, then merge small Parquet files if they have piled up."""
        self.flush()
        if sum(self.manifest.state.get(UNINDEXED, {}).values()) >= UNINDEXED_ROWS:
            try:
                self.index()
            except DamagedError as error:
                self._notify(str(error))
        self.publish()
        fresh = self._fresh
        self._fresh = []
        if compaction.compact_tiers(self.root, self.manifest, fresh, self._notify):
            self.publish()

    def flush(self) -> None:
        """Write the buffered rows to Parquet files, which readers do not see until the commit."""
        self._fresh += [file for files in self._packs.values() for file in files]
        written = self._packs
        self._packs = defaultdict(list)
        for name, rows in self._rows.items():
            table = TABLES[name]
            in_order = pa.Table.from_pylist(rows, arrow_schema(table)).sort_by([(c, "ascending") for c in table.order])
            written[name] = compaction.write_rows(self.root, table, [in_order])
        for name, files in written.items():
            self.add_files(name, files)
        self._rows.clear()
        self.pending_rows = 0

    def publish(self) -> None:
        """Write manifest.json, the list of current files, which makes the flushed files visible to readers."""
        live = {file.name for file in self.manifest.all_files()}
        for name in self._committed - live:
            with suppress(FileNotFoundError):
                os.utime(self.root / DATA_FOLDER / name)  # its grace period starts now
        self.manifest.generation += 1
        write_manifest(self.root, self.manifest)
        self._committed = live
        self.reader.close()

    def discard(self) -> None:
        """Delete the files that were written since the last commit. The writer is of no further use."""
        for file in self.manifest.all_files():
            if file.name not in self._committed:
                (self.root / DATA_FOLDER / file.name).unlink(missing_ok=True)

    def sweep(self, grace: float = GRACE_SECONDS) -> int:
        """Delete the Parquet files that have been out of use for `grace` seconds, and return the bytes freed.

        Those are superseded files, and the leftovers of a writer that was killed.
        """
        live = {file.name for file in read_manifest(self.root).all_files()}
        freed = 0
        for path in own_files(self.root):
            status = path.stat()
            if path.name not in live and (not grace or time.time() - status.st_mtime > grace):
                with suppress(PermissionError):  # on Windows, a reader still has it open
                    path.unlink()
                    freed += status.st_size
        return freed


@contextmanager
def open_writer(
    reader: Reader, command: str, wait: float, notify: Callable[[str], None], repairs: bool = False
) -> Iterator[Writer]:
    """Take the store's write lock and yield a `Writer`. Changes not committed when the block ends are dropped."""
    root = reader.root
    try:
        read_manifest(root)  # refuse a foreign or newer folder before making anything in it
        (root / DATA_FOLDER).mkdir(parents=True, exist_ok=True)
        with writer_lock(root, command, wait, notify):
            writer = Writer(reader, notify)
            if not (root / MANIFEST_NAME).exists():  # before any data, so data without one is a damaged store
                write_manifest(root, writer.manifest)
            if not repairs:
                require_intact(root, (file for name in _COPIED_TABLES for file in writer.manifest.files(name)))
                writer.sweep()
            yield writer
    except BrokenPipeError:
        raise
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(
            f"cannot write to {root}: {cause}. The last commit is intact; free some space or name another --db"
        ) from error
