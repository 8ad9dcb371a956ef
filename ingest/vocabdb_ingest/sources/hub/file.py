"""A file on the Hub: downloaded into memory, or read in ranges. The user's Hub cache is left alone."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, SourceError
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.sources.hub import RetryPolicy
from vocabdb_ingest.sources.hub.client import HubClient

_FIRST_RANGE_BYTES = 128 << 10  # holds nearly every safetensors header
_GROWTH = 4
_LARGEST_RANGE_BYTES = 4 << 20
_AFTER_WRONG_HASH = RetryPolicy(attempts=2, first_wait=0)
_CHUNK_BYTES = 64 << 20


@dataclass(frozen=True)
class HubFile(SourceFile):
    url: str
    client: HubClient = field(compare=False)

    @property
    def is_remote(self) -> bool:
        return True

    def read(self) -> bytes:
        for _ in _AFTER_WRONG_HASH.tries():
            content = self.client.get(self.url, self.size + 1).content
            digest = self._new_digest()
            digest.update(content)
            if self._is_intact(digest, len(content)):
                return content
        raise self._mismatch()

    def chunks(self) -> Iterator[bytes]:
        if self.size <= _CHUNK_BYTES:
            yield self.read()
            return
        digest = self._new_digest()
        size = 0
        for start in range(0, self.size, _CHUNK_BYTES):
            chunk = self.read_range(start, min(_CHUNK_BYTES, self.size - start))
            digest.update(chunk)
            size += len(chunk)
            yield chunk
        if not self._is_intact(digest, size):
            raise self._mismatch()

    def _new_digest(self) -> "hashlib._Hash":
        """Return a new hash object for the kind of hash that the Hub lists for this file.

        A large file is listed with its SHA-256, and a small file with its git blob id, which may be SHA-1 or SHA-256.
        """
        if self.sha256 is not None:
            return hashlib.sha256()
        return hashlib.new("sha1" if len(self.git_id or "") == 40 else "sha256", b"blob %d\0" % self.size)

    def _mismatch(self) -> SourceError:
        return SourceError("hash-mismatch", f"{self.name} arrived with the wrong hash; try again later")

    def _is_intact(self, digest: "hashlib._Hash", size: int) -> bool:
        announced = self.sha256 or self.git_id
        return digest.hexdigest() == announced if announced else size == self.size

    def read_range(self, start: int, count: int) -> bytes:
        reply = self.client.get(self.url, count, start=start)
        if reply.status != 206:
            raise InputError("no-range", "the server ignores Range; download the file, and name its path")
        return reply.content

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_RangeStream(self))


class _RangeStream(io.RawIOBase):
    """A seekable stream over a Hub file, fed by ever larger Range requests, up to `limits.HEADER_BYTES` in all."""

    def __init__(self, file: HubFile) -> None:
        self._file = file
        self._position = 0
        self._window_start = 0
        self._window = b""
        self._fetched = 0
        self._range_bytes = _LARGEST_RANGE_BYTES // 2 if file.name.endswith(".gguf") else _FIRST_RANGE_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def readinto(self, target: Any) -> int:
        if self._position >= self._file.size:
            return 0
        if not 0 <= self._position - self._window_start < len(self._window):
            self._fetch()
        start = self._position - self._window_start
        chunk = self._window[start : start + len(target)]
        target[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def _fetch(self) -> None:
        count = min(self._range_bytes, self._file.size - self._position)
        self._range_bytes = min(self._range_bytes * _GROWTH, _LARGEST_RANGE_BYTES)
        limits.HEADER_BYTES.enforce(self._fetched + count)
        reply = self._file.client.get(self._file.url, count, start=self._position)
        self._fetched += len(reply.content)
        self._window, self._window_start = reply.content, self._position if reply.status == 206 else 0
        if not 0 <= self._position - self._window_start < len(self._window):
            raise InputError("no-range", "the server sends only whole files; download this one, and name its path")
