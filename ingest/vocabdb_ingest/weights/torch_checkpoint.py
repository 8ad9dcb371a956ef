"""Tensor shapes from a PyTorch checkpoint. The pickle's opcodes are listed, and never run."""

import io
import pickletools
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from vocabdb_ingest import limits
from vocabdb_ingest.errors import malformed

# Before the zip container, a checkpoint was several pickles in a row, with the tensors' data after them.
_LEGACY_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_LEGACY_PREAMBLE_PICKLES = 3
_LEGACY_READ_BYTES = 4 << 20
_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)


def recognises(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") or _LEGACY_MAGIC in head[:32]


def read_shapes(stream: IO[bytes]) -> dict[str, tuple[int, ...]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # pickletools warns of odd escapes in strings
            return dict(_shapes(_opcodes(stream)))
    except _DAMAGE as error:
        raise malformed(f"the checkpoint is damaged or cut off ({error})") from None


def _opcodes(stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    pickles = io.BytesIO(_zipped_pickle(stream) if is_zip else stream.read(_LEGACY_READ_BYTES))
    for _ in range(1 if is_zip else _LEGACY_PREAMBLE_PICKLES + 1):
        for opcode, argument, _position in pickletools.genops(pickles):
            yield opcode.name, argument


def _zipped_pickle(stream: IO[bytes]) -> bytes:
    with zipfile.ZipFile(stream) as archive:
        member = next((info for info in archive.infolist() if info.filename.endswith("data.pkl")), None)
        if member is None:
            raise malformed("the zip file holds no data.pkl")
        limits.HEADER_BYTES.enforce(member.file_size)
        with archive.open(member) as content:
            return content.read(member.file_size)


def _shapes(opcodes: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """A tensor is pickled as its name, a persistent id for its storage, an offset, then its shape."""
    name = None
    numbers: list[int] | None = None
    for opcode, argument in opcodes:
        if isinstance(argument, str) and argument.endswith(".weight"):
            name, numbers = argument, None
        elif name is not None and opcode == "BINPERSID":
            numbers = []
        elif numbers is not None and opcode.startswith(("BININT", "LONG1")):
            numbers.append(argument)
        elif name is not None and numbers is not None and "TUPLE" in opcode:
            yield name, tuple(numbers[1:])
            name, numbers = None, None
