"""Formatting a finding's `evidence`, the dict of its ids, tokens and examples, as labelled lines for display."""

import re
from collections.abc import Iterator
from typing import Any

from vocabdb.check.findings import Finding, chat_text
from vocabdb.text import cell_text, id_ranges, listed, quoted

_ITEMS_SHOWN = 6
_LONGEST = 300
_LABELS = {"is_silent": "fails silently"}
_TEXTS = ("text", "decoded", "encoded_as", "token", "tokens", "spelling")


def evidence_lines(finding: Finding) -> Iterator[tuple[str, str]]:
    """Yield a (label, text) pair for each line that displays the `evidence` dict of `finding`.

    The label is empty on the further lines of one entry. The text is escaped and shortened for the terminal.
    """
    for name, value in finding.evidence.items():
        value = chat_text(value) if name == "chat" and isinstance(value, dict) else value
        if value is not None and value not in ("", [], {}):
            for number, line in enumerate(_lines(name, value)):
                yield (
                    "" if number else _LABELS.get(name, name.replace("_", " ")),
                    line[:_LONGEST] + ("…" if len(line) > _LONGEST else ""),
                )


def _lines(name: str, value: Any) -> list[str]:
    if not (isinstance(value, list) and isinstance(value[0], dict)):
        return [_words(name, value)]
    rest = len(value) - _ITEMS_SHOWN
    return [_words(name, item) for item in value[:_ITEMS_SHOWN]] + ([f"and {rest:,} more"] if rest > 0 else [])


def _words(name: str, value: Any) -> str:
    if name == "ranges":
        return listed([f"{first}-{last}" for first, last in value], _ITEMS_SHOWN)
    if isinstance(value, dict):
        return ", ".join(_entry(name, key, item) for key, item in value.items())
    if not isinstance(value, list):
        if isinstance(value, bool):
            return "yes" if value else "no"
        return quoted(value, _LONGEST) if isinstance(value, str) and name in _TEXTS else cell_text(value) or "none"
    if not all(isinstance(item, int) for item in value):
        return listed([_words(name, item) for item in value], _ITEMS_SHOWN)
    if name.endswith("_ids") or name == "encoded_as":  # an encoding, whose order matters
        return " ".join(map(str, value))
    return id_ranges(value, 12, "{:02X}" if name == "bytes" else "{}")


def _entry(name: str, key: str, value: Any) -> str:
    """Format one `key` and `value` of the dict that a finding's evidence holds under `name`.

    The wording depends on whether `key` is a field's name, a file's name, or data such as a token.
    """
    if name != "encoded_as" and key.isidentifier():
        return f"{key.replace('_', ' ')} {_words(key, value)}"
    if re.fullmatch(r"[\w/.-]+\.\w+", key):
        return f"{_words(name, value)} in {cell_text(key)}"
    return f"{cell_text(key)}: {_words(name, value)}"
