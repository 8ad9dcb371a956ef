"""The parser of GGUF headers, v1 to v3. It reads a stream from the start and stops at the tensor data."""

import io
import struct
from dataclasses import dataclass
from typing import IO, Any

from vocabdb_ingest import limits
from vocabdb_ingest.errors import cut_off, malformed, unknown_version

MAGIC = b"GGUF"
SCALAR_CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
UINT32, BOOL, STRING, ARRAY = 4, 7, 8, 9
_READ_AHEAD = 1 << 20
_MAX_KEYS_OR_TENSORS = 1_000_000
_MAX_DIMENSIONS = 8


@dataclass(frozen=True)
class Header:
    values: dict[str, Any]  # strings stay bytes: the writer does not check UTF-8
    shapes: dict[str, tuple[int, ...]]  # in GGUF's order, the reverse of PyTorch's
    raw: bytes
    spans: dict[str, tuple[int, int]]  # where each key with its value lies in `raw`
    order: str  # of bytes, and the code of a size, as `struct` writes them
    size_code: str
    places: dict[str, tuple[int, int]]  # each tensor's type, and its offset among the tensors' data
    types: dict[str, int]  # of each key's value
    entries: tuple[int, int]  # where all the keys lie in `raw`
    repeated: tuple[str, ...]  # keys that occur twice, of which `values` has the last


class _Cursor:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.buffer = bytearray()
        self.position = 0
        self.order = "<"
        self.size_code = "Q"

    def _fill(self, end: int) -> None:
        limits.HEADER_BYTES.enforce(end)
        while len(self.buffer) < end:
            chunk = self._stream.read(_READ_AHEAD)
            if not chunk:
                raise cut_off(f"the GGUF header goes on past byte {len(self.buffer):,}")
            self.buffer += chunk

    def take(self, count: int) -> bytes:
        end = self.position + count
        if end > len(self.buffer):
            self._fill(end)
        value = bytes(self.buffer[self.position : end])
        self.position = end
        return value

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        content = self.take(struct.calcsize(self.order + code) * count)
        return struct.unpack(f"{self.order}{count}{code}", content)

    def u32(self) -> int:
        return int(self.numbers("I", 1)[0])

    def size(self) -> int:
        return int(self.numbers(self.size_code, 1)[0])

    def strings(self, count: int) -> list[bytes]:
        length = struct.Struct(self.order + self.size_code)
        return [self.take(length.unpack(self.take(length.size))[0]) for _ in range(count)]

    def name(self) -> str:
        return self.take(self.size()).decode(errors="replace")

    def values(self, value_type: int, count: int, depth: int = 0) -> list[Any]:
        if value_type in SCALAR_CODES:
            return list(self.numbers(SCALAR_CODES[value_type], count))
        if value_type == STRING:
            return self.strings(count)
        if value_type != ARRAY:
            raise malformed(f"the GGUF header has a value of unknown type {value_type}")
        limits.NESTING.enforce(depth + 1)
        return [self._array(depth + 1) for _ in range(count)]

    def _array(self, depth: int) -> list[Any]:
        element_type = self.u32()
        count = self.size()
        limits.TOKEN_COUNT.enforce(count)
        return self.values(element_type, count, depth)


def read_header(stream: IO[bytes]) -> Header:
    cursor = _Cursor(stream)
    _read_preamble(cursor)
    tensor_count, key_count = cursor.size(), cursor.size()
    if max(tensor_count, key_count) > _MAX_KEYS_OR_TENSORS:
        raise malformed(f"the GGUF header claims {key_count:,} keys and {tensor_count:,} tensors")
    values = {}
    spans = {}
    repeated = []
    first = cursor.position
    types: dict[str, int] = {}
    for _ in range(key_count):
        start = cursor.position
        name = cursor.name()
        repeated += [name] if name in types else []
        types[name] = cursor.u32()
        values[name], spans[name] = cursor.values(types[name], 1)[0], (start, cursor.position)
    shapes = {}
    places = {}
    entries = (first, cursor.position)
    for _ in range(tensor_count):
        name = cursor.name()
        shapes[name], places[name] = _read_shape(cursor), (cursor.u32(), cursor.numbers("Q", 1)[0])
    raw = bytes(cursor.buffer[: cursor.position])
    return Header(values, shapes, raw, spans, cursor.order, cursor.size_code, places, types, entries, tuple(repeated))


def header_in(content: bytes) -> Header:
    return read_header(io.BytesIO(content))


def _read_preamble(cursor: _Cursor) -> None:
    if cursor.take(4) != MAGIC:
        raise malformed("the file does not start with GGUF's magic number")
    version_bytes = cursor.take(4)
    # No flag marks a big-endian file; only its version number looks wrong.
    cursor.order = ">" if version_bytes[:2] == b"\0\0" else "<"
    (version,) = struct.unpack(cursor.order + "I", version_bytes)
    if version not in (1, 2, 3):
        raise unknown_version(f"this is GGUF version {version}, and only 1 to 3 are known")
    cursor.size_code = "I" if version == 1 else "Q"


def _read_shape(cursor: _Cursor) -> tuple[int, ...]:
    rank = cursor.u32()
    if rank > _MAX_DIMENSIONS:
        raise malformed(f"a GGUF tensor claims {rank:,} dimensions")
    return cursor.numbers(cursor.size_code, rank)
