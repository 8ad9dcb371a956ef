"""The types common to all sources of model files (disk, Hub, Ollama): folders, and files readable whole or in part."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO

from vocabdb_ingest.errors import InputError

_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class SourceFile(ABC):
    """A readable file of a model, on disk or on the Hub.

    `sha256` and `git_id` are hashes that the Hub lists before the file is read, or None.
    """

    name: str
    size: int
    sha256: str | None
    git_id: str | None

    @property
    def is_remote(self) -> bool:
        return False

    @abstractmethod
    def open(self) -> IO[bytes]:
        """Open the file as a seekable binary stream."""

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def head(self, count: int) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    @property
    def mode(self) -> int | None:
        """The file's permission bits, or None if it is not on disk."""
        return None

    def chunks(self) -> Iterator[bytes]:
        """Yield the file's whole content in chunks, then raise InputError if it lacked the listed size or hash."""
        with self.open() as stream:
            yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")
            if stream.tell() != self.size:
                raise InputError("unreadable", f"{self.name} changed while it was read; run the command again")

    def read_range(self, start: int, count: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(count)


@dataclass(frozen=True)
class LocalFile(SourceFile):
    path: Path

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> "LocalFile":
        """Return the `LocalFile` for `path`, called `name` or else by its base name.

        A dangling link counts as a file, so that reading it reports the cause.
        """
        return cls(name or path.name, path.stat().st_size if os.path.exists(path) else 0, None, None, path)

    @property
    def mode(self) -> int:
        return self.path.stat().st_mode & 0o777

    def open(self) -> IO[bytes]:
        if self.path.exists() and not self.path.is_file():
            raise InputError("unreadable", "this is a pipe or a device; save its content to a file")
        return self.path.open("rb")


@dataclass(frozen=True)
class Provenance:
    """The origin of a model's folder (a path, the Hub, Ollama), with metadata such as its revision and licence."""

    source: str  # path, hub, hf-cache, ollama, archive, package or example
    origin: str  # tells two sources of one name apart: an absolute path, or a prefix such as `hub:` and a name
    revision: str | None = None  # None where the content is the only identity
    modified_at: datetime | None = None
    is_latest: bool = True
    title: str | None = None
    base_model: str | None = None
    downloads: int | None = None
    license: str | None = None
    access: str | None = None  # public, gated or private, where the Hub has said


@dataclass(frozen=True)
class Folder:
    """The files of one directory, Hub repo folder or Ollama model, listed but not yet read."""

    name: str
    provenance: Provenance
    files: tuple[SourceFile, ...]
    named: str | None = None  # the one file that the user asked for
    is_partial: bool = False  # a cache holds only what someone downloaded
    subfolder: str = ""  # its path under the tree that the user named
    error: str | None = None  # why its files cannot be listed
    # Lists all that lies in it and in its subfolders, by relative paths. By default that is `files`.
    tree: Callable[[], Iterable[SourceFile]] | None = field(default=None, compare=False)


def files_under(path: str, files: Iterable[SourceFile]) -> list[SourceFile]:
    """Return those of `files` that lie in the folder `path` or below it, each named by its path from there."""
    prefix = f"{path}/" if path else ""
    return [replace(file, name=file.name.removeprefix(prefix)) for file in files if file.name.startswith(prefix)]
