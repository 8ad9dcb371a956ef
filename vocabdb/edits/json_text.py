"""Format-preserving JSON editing: unchanged values keep their exact text, and new ones follow the file's style."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

_DECODER = json.JSONDecoder()
_LARGE = 1000  # entries
_LARGE_TEXT = 5000  # bytes
_HAS_KEYS = re.compile(r'\{\s*"')
_BETWEEN = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str | None
    start: int
    value_start: int
    end: int
    value: Any


def patched(text: str, new: Any) -> str:
    start = len(text) - len(text.lstrip())
    end = len(text.rstrip())
    if isinstance(new, dict) and new and _HAS_KEYS.match(text, start):  # its members are parsed one by one anyway
        return text[:start] + _Patch(text).container(_Member(None, start, start, end, {}), new) + text[end:]
    old, end = _DECODER.raw_decode(text, start)
    return text[:start] + _Patch(text).value(_Member(None, start, start, end, old), new, "") + text[end:]


def large_span(text: str, path: str) -> slice | None:
    """Return where in the JSON `text` the value at a dotted `path` such as `model.merges` lies, if it is large."""
    raw: str | msgspec.Raw = text
    try:
        for key in path.split("."):
            raw = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])[key]
    except (ValueError, KeyError, RecursionError):
        return None
    if not isinstance(raw, msgspec.Raw) or len(raw) <= _LARGE_TEXT:
        return None
    value = str(raw, "utf-8")
    start = text.find(value[:_LARGE_TEXT])  # a search for all of it would take longer than the edit
    return slice(start, start + len(value)) if text.startswith(value, start) else None


def identity(value: Any) -> bytes:
    """Return a comparison key for a JSON value that, unlike ==, tells true from 1 and respects key order."""
    return msgspec.json.encode(value)


class _Patch:
    """A writer of changed JSON values that reuses the original `text` and copies its indentation and spacing.

    In the methods, `margin` is the indent of a value's first line, or None if the value is written inline.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._indent = found[1] if (found := re.search(r"\n([ \t]*)\S", text)) else None
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._space = "" if re.search(r'":\S', text[:200]) else " "
        self._escapes = text.isascii() and re.search(r"\\u(?!00[01])", text) is not None

    def value(self, old: _Member, new: Any, margin: str | None) -> str:
        if identity(old.value) == identity(new):
            return self._text[old.value_start : old.end]
        if type(old.value) is type(new) and isinstance(new, dict | list) and old.value and new:
            return self.container(old, new)
        return self._fresh(new, margin)

    def container(self, old: _Member, new: dict[str, Any] | list[Any]) -> str:
        if len(old.value) > _LARGE and (quick := self._flat(old, new)):
            return quick
        text = self._text
        members = list(self._members(old))
        opening = text[old.value_start : members[0].start]
        closing = text[members[-1].end : old.end]
        gap = text[members[0].end : members[1].start] if members[1:] else f",{opening[1:] or self._space}"
        margin = opening.rpartition("\n")[2] if "\n" in opening else None
        parts = self._pairs(members, new, margin) if isinstance(new, dict) else self._items(members, new, margin)
        return opening + gap.join(parts) + closing

    def _flat(self, old: _Member, new: dict[str, Any] | list[Any]) -> str | None:
        """Serialize a large flat vocabulary or merge list quickly, with one `json.dumps` in the file's own separators.

        Return None if `new` is not flat, or if that method would not reproduce the text of `old` exactly.
        """
        first, *others = islice(self._members(old), 2)
        values = new.values() if isinstance(new, dict) else new
        if not others or not {*map(type, values)} <= {str, int}:
            return None
        opening = self._text[old.value_start : first.start]
        gap = self._text[first.end : others[0].start]
        before, after = (
            opening + json.dumps(each, ensure_ascii=self._escapes, separators=(gap, f":{self._space}"))[1:-1]
            for each in (old.value, new)
        )
        own = self._text[old.value_start : old.end]
        return after + own[len(before) :] if own[:-1].rstrip() == before else None

    def _pairs(self, members: list[_Member], new: dict[str, Any], margin: str | None) -> Iterator[str]:
        by_key = {member.key: member for member in members}
        for key, value in new.items():
            if old := by_key.get(key):
                yield self._text[old.start : old.value_start] + self.value(old, value, margin)
            else:
                yield f"{self._fresh(key, None)}:{self._space}{self._fresh(value, margin)}"

    def _items(self, members: list[_Member], new: list[Any], margin: str | None) -> Iterator[str]:
        by_value = {identity(member.value): member for member in members}
        for position, value in enumerate(new):
            old = by_value.get(identity(value)) or (members[position] if len(members) == len(new) else None)
            yield self.value(old, value, margin) if old else self._fresh(value, margin)

    def _members(self, container: _Member) -> Iterator[_Member]:
        start = self._next(container.value_start + 1)
        while start < container.end - 1:
            key, value_start = None, start
            if isinstance(container.value, dict):
                key, key_end = _DECODER.raw_decode(self._text, start)
                value_start = self._next(key_end)
            value, end = _DECODER.raw_decode(self._text, value_start)
            yield _Member(key, start, value_start, end, value)
            start = self._next(end)

    def _next(self, position: int) -> int:
        return found.end() if (found := _BETWEEN.match(self._text, position)) else position

    def _fresh(self, value: Any, margin: str | None) -> str:
        indent = self._indent if margin is not None and isinstance(value, dict | list) else None
        separators = ("," + self._space * (indent is None), ":" + self._space)
        text = json.dumps(value, ensure_ascii=self._escapes, indent=indent, separators=separators)
        return text.replace("\n", self._newline + (margin or ""))
