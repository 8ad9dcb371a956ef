"""The writer of GGUF headers. When keys are changed, all other keys and the tensor list stay byte for byte the same."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from vocabdb_ingest.formats.gguf_header import ARRAY, BOOL, MAGIC, SCALAR_CODES, STRING, UINT32, Header, header_in

_VERSION, _F32_TENSOR = 3, 0
_UINT8, _INT32, _FLOAT32 = 0, 5, 6
_TYPE_OF = {bool: BOOL, int: UINT32, float: _FLOAT32, list: ARRAY, bytearray: ARRAY}
_DEFAULT_ALIGNMENT = 32


def new_gguf(
    values: Mapping[str, Any], entries: Sequence[bytes] = (), tensors: Mapping[str, Sequence[int]] | None = None
) -> bytes:
    """Return the header of a new GGUF with the keys `values`, padded up to where the tensor data starts.

    `entries` are more key-value pairs, as raw bytes copied from another GGUF. `tensors` gives the shapes of F32 tensors
    by name, each of which must fill a multiple of 32 bytes.
    """
    listed = []
    offset = 0
    for name, shape in (tensors or {}).items():
        spelled = name.encode()
        layout = f"<Q{len(spelled)}sI{len(shape)}QIQ"
        listed.append(struct.pack(layout, len(spelled), spelled, len(shape), *shape, _F32_TENSOR, offset))
        offset += 4 * math.prod(shape)
    start = MAGIC + struct.pack("<IQQ", _VERSION, len(listed), len(entries))
    header = with_values(b"".join([start, *entries, *listed]), values)
    return header + bytes(-len(header) % _DEFAULT_ALIGNMENT)


def with_values(content: bytes, values: Mapping[str, Any]) -> bytes:
    """Return the header of the GGUF `content` with the keys in `values` set. A value of None deletes its key.

    Existing keys keep their places, and new keys go last. The result has no padding and no tensor data.
    """
    header = header_in(content)
    entries = {name: header.raw[start:end] for name, (start, end) in header.spans.items()}
    for name, value in values.items():
        if value is None:
            entries.pop(name, None)
        elif _as_read(value) != header.values.get(name) or header.types[name] != _TYPE_OF.get(type(value), STRING):
            entries[name] = _packed(header, name, STRING) + _typed(header, value)
    start, end = header.entries
    count = struct.pack(header.order + header.size_code, len(entries))
    return header.raw[: start - len(count)] + count + b"".join(entries.values()) + header.raw[end:]


def tensors_start(header: Header) -> int:
    """Return the position in a GGUF file at which the tensor data starts, and from which tensor offsets count."""
    alignment = header.values.get("general.alignment")
    alignment = alignment if type(alignment) is int and 0 < alignment <= 1 << 24 else _DEFAULT_ALIGNMENT
    return -(-len(header.raw) // alignment) * alignment


def _as_read(value: Any) -> Any:
    return [*map(_as_read, value)] if isinstance(value, list) else value.encode() if isinstance(value, str) else value


def _typed(header: Header, value: Any) -> bytes:
    """Serialise a GGUF value with its type code. As llama.cpp requires, an int is uint32, but in a list int32."""
    if not isinstance(value, list | bytearray):
        kind = _TYPE_OF.get(type(value), STRING)
        return _packed(header, kind, UINT32) + _packed(header, value, kind)
    kind = {int: _INT32, float: _FLOAT32}.get(type(next(iter(value), "")), STRING)
    kind = _UINT8 if isinstance(value, bytearray) else kind
    head = struct.pack(f"{header.order}II{header.size_code}", ARRAY, kind, len(value))
    return head + b"".join(_packed(header, item, kind) for item in value)


def _packed(header: Header, value: Any, kind: int) -> bytes:
    if kind != STRING:
        return struct.pack(header.order + SCALAR_CODES[kind], value)
    content: bytes = _as_read(value)
    return struct.pack(header.order + header.size_code, len(content)) + content
