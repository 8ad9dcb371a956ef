"""Changes to the store. Nothing shows to readers until `commit`, and then all of it does."""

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
from vocabdb.store.lock import writer_lock
from vocabdb.store.manifest import DATA_FOLDER, MANIFEST_NAME, Manifest, read_manifest, write_manifest
from vocabdb.store.parquet import FileWriter, arrow_schema
from vocabdb.store.reader import Reader
from vocabdb.store.tables import TABLES

GRACE_SECONDS = 3600.0


class Writer:
    """Use through `open_writer`, from one thread. `reader` sees what has been committed."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.root = reader.root
        self.manifest = read_manifest(self.root)
        self.pending_rows = 0
        self._committed = {file.name for file in self.manifest.all_files()}
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._batches: dict[str, list[pa.Table]] = defaultdict(list)
        self._packs: dict[str, FileWriter] = {}

    def add_row(self, table: str, row: dict[str, Any]) -> int:
        """Append a row, and return the `row_id` that a mutable table gives it."""
        row_id = self.manifest.next_row_id
        if TABLES[table].is_mutable:
            row = row | {"row_id": row_id}
            self.manifest.next_row_id += 1
        self._rows[table].append(row)
        self.pending_rows += 1
        return row_id

    def add_table(self, table: str, rows: pa.Table) -> None:
        self.pending_rows += len(rows)
        rows = rows.select(arrow_schema(TABLES[table]).names)
        if TABLES[table].order:
            self._batches[table].append(rows.cast(arrow_schema(TABLES[table])))
            return
        if table not in self._packs:
            self._packs[table] = FileWriter(self.root, TABLES[table])
        self._packs[table].write(rows)

    def retire(self, row_ids: Iterable[int]) -> None:
        for row_id in row_ids:
            self.add_row("retired", {"row_id": row_id})

    def commit(self) -> None:
        """Publish what was added, then merge small files if they have piled up."""
        self.flush()
        self.publish()
        if compaction.compact_tiers(self.root, self.manifest):
            self.publish()

    def flush(self) -> None:
        """Write out what was added, without publishing it."""
        for name, rows in self._rows.items():
            self._batches[name].append(pa.Table.from_pylist(rows, arrow_schema(TABLES[name])))
        for name, batches in self._batches.items():
            self._packs[name] = FileWriter(self.root, TABLES[name])
            self._packs[name].write(compaction.in_order(pa.concat_tables(batches), TABLES[name]))
        for name, pack in self._packs.items():
            self.manifest.tables[name] = self.manifest.files(name) + pack.finish()
        self._rows.clear()
        self._batches.clear()
        self._packs.clear()
        self.pending_rows = 0

    def publish(self) -> None:
        """Put `manifest` in place."""
        live = {file.name for file in self.manifest.all_files()}
        for name in self._committed - live:
            with suppress(FileNotFoundError):
                os.utime(self.root / DATA_FOLDER / name)  # its grace period starts now
        self.manifest.generation += 1
        write_manifest(self.root, self.manifest)
        self._committed = live
        self.reader.close()

    def sweep(self, grace: float = GRACE_SECONDS) -> int:
        """Delete superseded files and a killed writer's leftovers, and return the bytes freed."""
        live = {file.name for file in read_manifest(self.root).all_files()}
        freed = 0
        for path in (self.root / DATA_FOLDER).glob("*-" + "[0-9a-f]" * 16 + ".parquet"):
            status = path.stat()
            if path.name not in live and (not grace or time.time() - status.st_mtime > grace):
                with suppress(PermissionError):  # on Windows, a reader still has it open
                    path.unlink()
                    freed += status.st_size
        return freed

    def abandon(self) -> None:
        for pack in self._packs.values():
            pack.abandon()


@contextmanager
def open_writer(reader: Reader, command: str, wait: float, notify: Callable[[str], None]) -> Iterator[Writer]:
    """Hold the writer's lock. What is not committed on leaving is dropped."""
    root = reader.root
    try:
        read_manifest(root)  # refuse a foreign or newer folder before making anything in it
        (root / DATA_FOLDER).mkdir(parents=True, exist_ok=True)
        with writer_lock(root, command, wait, notify):
            writer = Writer(reader)
            _start_or_refuse(writer)
            writer.sweep()
            try:
                yield writer
            finally:
                writer.abandon()
    except BrokenPipeError:
        raise
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(
            f"cannot write to {root}: {cause}. The last commit is intact; free some space or name another --db"
        ) from error


def _start_or_refuse(writer: Writer) -> None:
    """The manifest comes before any data, so data without one is a damaged store, and must not be swept."""
    if (writer.root / MANIFEST_NAME).exists():
        return
    if any((writer.root / DATA_FOLDER).glob("*.parquet")):
        raise StoreError(f"{writer.root} has data files but no {MANIFEST_NAME}; restore it, or name another --db")
    write_manifest(writer.root, Manifest())
