"""Tensor shapes from a safetensors header."""

from typing import IO

from vocabdb_ingest import limits
from vocabdb_ingest.errors import cut_off
from vocabdb_ingest.formats.text import parse_json


def recognises(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_shapes(stream: IO[bytes]) -> dict[str, tuple[int, ...]]:
    size = int.from_bytes(stream.read(8), "little")
    limits.HEADER_BYTES.enforce(size)
    header = stream.read(size)
    if len(header) < size:
        raise cut_off("the safetensors header is incomplete")
    return {
        name: tuple(shape)
        for name, tensor in parse_json(header).items()
        if isinstance(tensor, dict) and isinstance(shape := tensor.get("shape"), list)
        if all(type(length) is int for length in shape)
    }
