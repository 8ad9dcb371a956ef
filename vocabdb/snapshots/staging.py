"""Downloads a snapshot's files into a staging folder, and keeps them there so that an interrupted `pull` can resume."""

import hashlib
import os
import shutil
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vocabdb.errors import SnapshotError
from vocabdb.progress import Progress
from vocabdb.snapshots.index import INDEX_NAME, MAX_INDEX_BYTES, Entry, Index, damaged, parse_index
from vocabdb.snapshots.sources import Source
from vocabdb.snapshots.vetting import vet_file
from vocabdb.store.manifest import DataFile, sync_to_disk
from vocabdb.store.parquet import new_path
from vocabdb.store.tables import TABLES

STAGING_FOLDER = "vocabdb-pull"
_THREADS = 4


def fetch_index(source: Source) -> Index:
    content = bytearray()
    for chunk in source.chunks(INDEX_NAME, 0):
        content += chunk
        if len(content) > MAX_INDEX_BYTES:
            break
    return parse_index(bytes(content), source.place(INDEX_NAME))


class Staging:
    """The folder into which `pull` downloads and verifies a snapshot's files before they enter the store.

    For each fetched file of a large table, `rows_by_key` counts the rows of each vocabulary, merge list or character
    map.
    """

    def __init__(self, root: Path, source: Source, index: Index, progress: Progress | None) -> None:
        self.source = source
        self.bytes = 0
        self.rows_by_key: dict[Entry, dict[str, int]] = {}
        self._root = root
        self._folder = root / STAGING_FOLDER / index.publisher
        self._version = index.format_version
        self._progress = progress
        self._expected: set[Entry] = set()
        self._done = self._total = 0
        self._lock = threading.Lock()
        self._has_failed = False
        self._folder.mkdir(parents=True, exist_ok=True)
        self.drop_all_but(index.files)

    def path(self, entry: Entry) -> Path:
        return self._folder / f"{entry.table}-{entry.sha256[:16]}.parquet"

    def expect(self, entries: Iterable[Entry]) -> None:
        """Add the sizes of the files in `entries` to the progress bar's total, counting each file once."""
        new = set(entries) - self._expected
        self._expected |= new
        self._total += sum(entry.size for entry in new)

    def fetch(self, entries: Sequence[Entry]) -> None:
        self.expect(entries)
        todo = [entry for entry in entries if entry not in self.rows_by_key]
        needed = sum(entry.size - _size_of(self.path(entry)) for entry in todo)
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise SnapshotError(f"the snapshot needs {needed:,} more bytes, and {self._root} has {free:,}; free some")
        pool = ThreadPoolExecutor(_THREADS)
        try:
            self.rows_by_key.update(zip(todo, pool.map(self._fetch_one, todo), strict=True))
        except BaseException:
            self._has_failed = True
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fetch_one(self, entry: Entry) -> dict[str, int]:
        path = self.path(entry)
        place = self.source.place(entry.path)
        # What an earlier try left may be what is wrong.
        tries = 1 + path.exists()
        if not any(self._completes(entry, path) for _ in range(tries)):
            raise damaged(place, "is damaged: it does not match its size and hash")
        sync_to_disk(path)
        return vet_file(path, entry, self._version, place)

    def _completes(self, entry: Entry, path: Path) -> bool:
        with path.open("a+b") as stream:
            stream.seek(0)
            digest = hashlib.file_digest(stream, "sha256")
            size = stream.tell()
            self._advance(entry, size, 0)
            for chunk in self.source.chunks(entry.path, size) if size < entry.size else ():
                if self._has_failed:
                    raise SnapshotError("another file has failed")
                digest.update(chunk)
                size += stream.write(chunk)
                self._advance(entry, len(chunk), len(chunk))
                if size > entry.size:
                    break
        if size == entry.size and digest.hexdigest() == entry.sha256:
            return True
        path.unlink()
        self._advance(entry, -size, 0)
        return False

    def _advance(self, entry: Entry, done: int, moved: int) -> None:
        with self._lock:
            self._done += done
            self.bytes += moved
            if self._progress is not None and done > 0:
                self._progress(min(self._done, self._total), self._total, entry.path)

    def adopt(self, entry: Entry) -> DataFile:
        """Link or copy a fetched file into the store's folder. It stays in the staging folder too until the commit."""
        target = new_path(self._root, TABLES[entry.table])
        try:
            os.link(self.path(entry), target)
        except OSError:  # a file system without links
            shutil.copyfile(self.path(entry), target)
            sync_to_disk(target)
        return DataFile(target.name, entry.rows, entry.size, entry.sha256)

    def drop_all_but(self, entries: Iterable[Entry]) -> None:
        for path in set(self._folder.glob("*-*.parquet")).difference(map(self.path, entries)):
            path.unlink()


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
