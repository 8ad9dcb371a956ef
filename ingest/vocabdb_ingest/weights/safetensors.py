"""The `Tensor` record, and the reader of a safetensors header, which gives each tensor's shape, type and position."""

from dataclasses import dataclass
from typing import IO, Any

from vocabdb_ingest import limits
from vocabdb_ingest.errors import cut_off
from vocabdb_ingest.formats.text import parse_json


@dataclass(frozen=True)
class Tensor:
    """The shape, type and file offset (`start`) of one tensor of a checkpoint.

    `type` is named as in GGUF, such as F16 or Q4_K. `start` is None if the offset was not looked up, or if the rows are
    not stored one after another.
    """

    shape: tuple[int, ...]
    type: str = ""
    start: int | None = None


def recognises(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_tensors(stream: IO[bytes]) -> dict[str, Tensor]:
    entries, data_start = _header(stream)
    return {
        name: Tensor(tuple(entry["shape"]), str(entry.get("dtype")), _start(entry.get("data_offsets"), data_start))
        for name, entry in entries.items()
    }


def stated_size(stream: IO[bytes]) -> int:
    """Return the bytes that the file takes with all the tensors that its header lists."""
    entries, data_start = _header(stream)
    offsets = (entry.get("data_offsets") for entry in entries.values())
    return data_start + max((int(each[-1]) for each in offsets if each and _are_counts(each)), default=0)


def _header(stream: IO[bytes]) -> tuple[dict[str, Any], int]:
    """Return the header's entry for each tensor, and the offset at which the data starts."""
    size = int.from_bytes(stream.read(8), "little")
    limits.HEADER_BYTES.enforce(size)
    header = stream.read(size)
    if len(header) < size:
        raise cut_off("the safetensors header is incomplete")
    entries = parse_json(header).items()
    return {name: each for name, each in entries if isinstance(each, dict) and _are_counts(each.get("shape"))}, 8 + size


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(value) is int and value >= 0 for value in values)


def _start(offsets: Any, data_start: int) -> int | None:
    return data_start + offsets[0] if offsets and _are_counts(offsets) else None
