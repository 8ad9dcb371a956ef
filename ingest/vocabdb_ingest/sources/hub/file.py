"""A file on the Hub: downloaded into memory, or read in ranges. The user's Hub cache is left alone."""

import hashlib
import io
from dataclasses import dataclass, field
from typing import IO, Any

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, SourceError
from vocabdb_ingest.model.digests import git_blob_id
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.sources.hub.client import HubClient

_FIRST_RANGE_BYTES = 128 << 10  # holds nearly every safetensors header
_GROWTH = 4
_LARGEST_RANGE_BYTES = 4 << 20
_DOWNLOAD_ATTEMPTS = 2


@dataclass(frozen=True)
class HubFile(SourceFile):
    url: str
    client: HubClient = field(compare=False)

    @property
    def is_remote(self) -> bool:
        return True

    def read(self) -> bytes:
        for _ in range(_DOWNLOAD_ATTEMPTS):
            content = self.client.get(self.url, self.size + 1).content
            if self._is_intact(content):
                return content
        raise SourceError("hash-mismatch", f"{self.name} arrived with the wrong hash; try again later")

    def _is_intact(self, content: bytes) -> bool:
        if self.sha256 is not None:
            return hashlib.sha256(content).hexdigest() == self.sha256
        if self.git_id is not None and len(self.git_id) == 40:
            return git_blob_id(content) == self.git_id
        if self.git_id is not None:
            return hashlib.sha256(b"blob %d\0" % len(content) + content).hexdigest() == self.git_id
        return len(content) == self.size

    def read_range(self, start: int, count: int) -> bytes:
        reply = self.client.get(self.url, count, start=start)
        if reply.status != 206:
            raise InputError("no-range", "the server ignores Range; download the file, and name it with --weights")
        return reply.content

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_RangeStream(self))


class _RangeStream(io.RawIOBase):
    """Fetches growing ranges, and never more in all than a header may take."""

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
            raise InputError("no-range", "the server ignores Range, and the header lies too deep to fetch")
