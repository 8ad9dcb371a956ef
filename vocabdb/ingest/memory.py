"""A cache of model files by hash, backed by the store, so that no file is downloaded or parsed twice."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakValueDictionary

from vocabdb.store.load import StoredModels
from vocabdb.store.reader import Reader
from vocabdb_ingest import (
    Details,
    FetchedFile,
    FetchedFolder,
    FileIdentity,
    Memory,
    ParsedFile,
    SourceFile,
    is_side_file,
)

Key = tuple[str, bool]  # a hash, and whether the file is read as a side file


class StoredMemory(Memory):
    """A cache, by hash, of the model files that the store holds or that the current run has fetched.

    It is safe to share between threads. The writing thread calls `take_unsaved`, and `forget` after a commit.
    """

    def __init__(self, reader: Reader) -> None:
        self._stored_models = StoredModels(reader)
        self._parsed: dict[Key, ParsedFile] = {}
        self._downloads: dict[Key, FetchedFile] = {}  # until a worker has parsed them
        self._unsaved: list[ParsedFile] = []
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    @contextmanager
    def exclusive(self, key: str) -> Iterator[None]:
        """Hold a lock named `key`, so that two threads do not download or parse the same content at once."""
        with self._lock:
            lock = self._key_locks.setdefault(key, threading.Lock())
        with lock:
            yield

    def fetched(self, file: SourceFile, fetch: Callable[[], FetchedFile]) -> FetchedFile:
        announced = file.sha256 or file.git_id
        if announced is None:
            return fetch()
        key = (announced, is_side_file(file.name))
        with self.exclusive(f"download {announced}"):
            found = self._downloads.get(key)
            if found is None and (known := self._known("sha256" if file.sha256 else "git_id", key)):
                return FetchedFile(file.name, known.identity, known)
            if found is None:
                found = self._downloads[key] = fetch()
            return replace(found, name=file.name)

    def measured(self, file: SourceFile, measure: Callable[[], Details]) -> Details:
        announced = file.sha256 or file.git_id
        if announced is None:
            return measure()
        key = (f"weights {announced}", False)
        with self.exclusive(key[0]):
            known = self._parsed.get(key) or self._stored_models.checkpoint(announced)
            if known is None:
                identity = FileIdentity(announced, file.size, file.sha256, file.git_id)
                known = ParsedFile("weights", details=measure(), identity=identity)
                with self._lock:
                    self._unsaved.append(known)
            self._parsed[key] = known
            return known.details

    def with_known(self, folder: FetchedFolder) -> FetchedFolder:
        """Return `folder` with the bytes of each already parsed vocabulary file replaced by the parsed result."""

        def known(file: FetchedFile) -> FetchedFile:
            is_worth_asking = isinstance(file.content, bytes) and not is_side_file(file.name)
            parsed = self._known("content_key", (file.identity.content_key, False)) if is_worth_asking else None
            return replace(file, content=parsed) if parsed else file

        return replace(folder, files=tuple(map(known, folder.files)))

    def _known(self, column: str, key: Key) -> ParsedFile | None:
        file = self._parsed.get(key) or self._stored_models.parsed_file(column, *key)
        if file is None or file.details.is_read_by_name:
            return None
        self._parsed[key] = file
        return file

    def add(self, files: Iterable[ParsedFile]) -> None:
        with self._lock:
            for file in files:
                self._unsaved.append(file)
                identity = file.identity
                for digest in filter(None, (identity.content_key, identity.sha256, identity.git_id)):
                    self._parsed[digest, is_side_file(file.name)] = file
                    self._downloads.pop((digest, is_side_file(file.name)), None)

    def take_unsaved(self) -> list[ParsedFile]:
        with self._lock:
            files = self._unsaved
            self._unsaved = []
        return files

    def forget(self) -> None:
        with self._lock:
            self._parsed = {key: file for key, file in self._parsed.copy().items() if file in self._unsaved}
            self._downloads = {}
