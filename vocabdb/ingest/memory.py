"""What the store and the current run know of files, so that none is downloaded or parsed twice."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakValueDictionary

from vocabdb.store.load import Loader
from vocabdb.store.reader import Reader
from vocabdb_ingest.model.records import READER_VERSION, FileIdentity, ParsedFile
from vocabdb_ingest.sources.base import SourceFile


class StoredMemory:
    """Safe to share between threads. The writing thread calls `take_unsaved`, and `forget` after a commit."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._loader = Loader(reader)
        self._by_hash: dict[str, ParsedFile] = {}
        self._unsaved: list[ParsedFile] = []
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self.held_tokens = 0  # of the files parsed since the last commit; stored ones stay on disk

    @contextmanager
    def exclusive(self, key: str) -> Iterator[None]:
        with self._lock:
            lock = self._key_locks.setdefault(key, threading.Lock())
        with lock:
            yield

    def identify(self, file: SourceFile) -> ParsedFile | None:
        announced = file.sha256 or file.git_id or ""
        if known := self._by_hash.get(announced):
            return known
        keys = self._reader.column(
            f"""SELECT content_key FROM _stored_readings WHERE {"sha256" if file.sha256 else "git_id"} = ?
            AND reader_version = ? AND format <> 'weights' LIMIT 1""",
            [announced, READER_VERSION],
        )
        return self._stored(keys[0]) if keys else None

    def reading(self, content_key: str, parse: Callable[[], tuple[FileIdentity, ParsedFile]]) -> ParsedFile:
        with self.exclusive(content_key):
            if known := self._by_hash.get(content_key) or self._stored(content_key):
                return known
            identity, file = parse()
            file = replace(file, identity=identity)
            with self._lock:
                self._hold(file)
                self._unsaved.append(file)
                self.held_tokens += file.tokenizer.vocabulary.summary.size if file.tokenizer else 0
            return file

    def _stored(self, content_key: str) -> ParsedFile | None:
        file = self._loader.reading(content_key) if self._reader.manifest.files("readings") else None
        if file is not None:
            with self._lock:
                self._hold(file)
        return file

    def _hold(self, file: ParsedFile) -> None:
        identity = file.identity
        for key in filter(None, (identity.content_key, identity.sha256, identity.git_id)):
            self._by_hash[key] = file

    def take_unsaved(self) -> list[ParsedFile]:
        with self._lock:
            files, self._unsaved = self._unsaved, []
        return files

    def forget(self) -> None:
        with self._lock:
            held = {key: file for key, file in self._by_hash.items() if file in self._unsaved}
            self._by_hash, self.held_tokens = held, 0
