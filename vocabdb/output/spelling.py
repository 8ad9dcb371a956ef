"""Spellings as people see and type them. The data keeps each as its file has it."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_SHIFTED = range(0x100, 0x144)  # the characters that ByteLevel writes for white space and control bytes


def spelling_of(token: str, value: bytes) -> str:
    """A rank file's base64 tells a reader nothing, so it is spelled as transformers spells it: `Ġthe`."""
    if token != b64encode(value).decode():
        return token
    from vocabdb_ingest import to_byte_level

    return to_byte_level(value)


def with_spellings(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    """Rows that have the columns `token` and `bytes`."""
    token, value = names.index("token"), names.index("bytes")
    return ([*row[:token], spelling_of(row[token], row[value]), *row[token + 1 :]] for row in rows)


def unspelled(spelling: str) -> str | None:
    """The text that `▁the` or `Ġthe` stands for; None if it has no such mark. Stray bytes become surrogates."""
    if "▁" in spelling:
        return spelling.replace("▁", " ")
    if not any(ord(character) in _SHIFTED for character in spelling) or not spelling.isprintable():
        return None
    import pyarrow as pa

    from vocabdb_ingest import from_byte_level

    text: str = from_byte_level(pa.array([spelling]))[0].as_py().decode(errors="surrogateescape")
    return None if text == spelling else text
