"""The reader of tensor names and shapes in a PyTorch checkpoint. It scans the pickle's opcodes and never runs them."""

import io
import math
import pickletools
import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from vocabdb_ingest import limits
from vocabdb_ingest.errors import malformed
from vocabdb_ingest.weights.safetensors import Tensor

# Before the zip container, a checkpoint was several pickles in a row, with the tensors' data after them.
_LEGACY_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_LEGACY_PREAMBLE_PICKLES = 3
_PICKLE_BYTES = 4 << 20  # those of some 25,000 tensors; the rest of a longer pickle is not listed
_SMALL_PICKLE_BYTES = 1 << 18
_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, struct.error)
_STORAGES = {"FloatStorage": ("F32", 4), "HalfStorage": ("F16", 2), "BFloat16Storage": ("BF16", 2)}
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: the lengths of its name and extra field


class _Pickled(NamedTuple):
    """A tensor as a PyTorch checkpoint's pickle describes it: storage, offset, shape and strides.

    `words` are the strings that identify the storage: "storage", its class, its key and its device.
    """

    words: list[str]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def recognises(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") or _LEGACY_MAGIC in head[:32]


def read_tensors(stream: IO[bytes], wanted: Callable[[str], bool] | None = None) -> dict[str, Tensor]:
    """Return the `.weight` tensors of a PyTorch checkpoint by name.

    Finding a tensor's file offset takes a further read, so only those whose name passes `wanted` get a `start` and a
    `type`.
    """
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):  # pickletools warns of odd escapes in strings
            archive = zipfile.ZipFile(stream) if is_zip else None
            content = _zipped_pickle(archive) if archive else stream.read(_PICKLE_BYTES)
            pickled = dict(_pickled(_opcodes(content, 1 if is_zip else _LEGACY_PREAMBLE_PICKLES + 1)))
        return {
            name: _located(each, archive, stream) if archive and wanted and wanted(name) else Tensor(each.shape)
            for name, each in pickled.items()
        }
    except _DAMAGE as error:
        raise malformed(f"the checkpoint is damaged or cut off ({error})") from None


def _zipped_pickle(archive: zipfile.ZipFile) -> bytes:
    member = next((info for info in archive.infolist() if info.filename.endswith("data.pkl")), None)
    if member is None:
        raise malformed("the zip file holds no data.pkl")
    if member.file_size > _SMALL_PICKLE_BYTES:
        limits.UNPACKING.enforce(member.file_size // max(member.compress_size, 1))
    with archive.open(member) as content:
        return content.read(_PICKLE_BYTES)


def _opcodes(content: bytes, pickles: int) -> Iterator[tuple[str, Any]]:
    """Yield the name and argument of each opcode in the first `pickles` pickles of `content`.

    An opcode that fetches a memoised string gets that string as its argument.
    """
    stream = io.BytesIO(content)
    try:
        yield from _opcodes_in(stream, pickles)
    except ValueError:
        if stream.tell() < _PICKLE_BYTES:  # else it only ends where we stopped reading
            raise


def _opcodes_in(stream: IO[bytes], pickles: int) -> Iterator[tuple[str, Any]]:
    for _ in range(pickles):
        memo: dict[int, Any] = {}
        last: Any = None
        for opcode, argument, _position in pickletools.genops(stream):
            if opcode.name.endswith("PUT") or opcode.name == "MEMOIZE":
                memo[len(memo) if argument is None else argument] = last if isinstance(last, str) else None
            elif opcode.name != "FRAME":
                if opcode.name != "STACK_GLOBAL":  # a class is known by the name that came last
                    last = memo.get(argument or 0) if opcode.name.endswith("GET") else argument
                yield opcode.name, last if opcode.name != "STACK_GLOBAL" else None


def _pickled(opcodes: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, _Pickled]]:
    """Yield the name and description of each `.weight` tensor found in a checkpoint's pickle `opcodes`.

    A tensor is pickled as its name, a persistent id for its storage, an offset, its shape, then its strides.
    """
    name = None
    words: list[str] = []
    numbers: list[list[int]] = []
    for opcode, argument in opcodes:
        if isinstance(argument, str) and argument.endswith(".weight"):
            name = argument
            words = []
            numbers = []
        elif name is not None and isinstance(argument, str):
            words.append(argument)
        elif name is not None and opcode == "BINPERSID":
            numbers = [[]]
        elif numbers and opcode.startswith(("BININT", "LONG1")):
            numbers[-1].append(argument)
        elif len(numbers) == 1 and "TUPLE" in opcode:
            numbers.append([])
        elif name is not None and numbers and "TUPLE" in opcode:
            offset, *shape = numbers[0] or [0]
            yield name, _Pickled(words, offset, tuple(shape), tuple(numbers[1]))
            name = None
            numbers = []


def _located(pickled: _Pickled, archive: zipfile.ZipFile, stream: IO[bytes]) -> Tensor:
    storage, key, _device = ["", "", "", *pickled.words][-3:]
    storage = storage.rpartition(" ")[2]
    type_name, size = _STORAGES.get(storage, (storage, 0))
    member = next((info for info in archive.infolist() if info.filename.endswith(f"/data/{key}")), None)
    if member is None or member.compress_type != zipfile.ZIP_STORED or pickled.strides != (*pickled.shape[1:], 1):
        return Tensor(pickled.shape, type_name)
    if pickled.offset < 0 or (pickled.offset + math.prod(pickled.shape)) * size > member.file_size:
        raise ValueError("a tensor is larger than its storage")
    stream.seek(member.header_offset)
    lengths = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return Tensor(pickled.shape, type_name, start + pickled.offset * size)
