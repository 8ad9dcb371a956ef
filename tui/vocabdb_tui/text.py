"""Helpers that put untrusted text, such as tokens, on screen: never parsed as markup, and never left unescaped."""

import re
import unicodedata
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from textual.content import Content

from vocabdb.text import visible, visible_lines

MUTED = "$foreground 65%"
HEADING = "bold $text-primary"
SEVERITY_MARKS = {"error": "✗", "warning": "▲", "note": "·"}
SEVERITY_STYLES = {"error": "$text-error", "warning": "$text-warning", "note": "$text-primary"}
# Hangul vowels and finals, flag letters and skin tones: terminals differ on whether they join a neighbour.
_JOINING_RANGES = ((0x1160, 0x11FF), (0xD7B0, 0xD7FF), (0x1F1E6, 0x1F1FF), (0x1F3FB, 0x1F3FF))
_CONTROL_PICTURES = 0x2400
# An escape, a sign, or the byte-level spelling of white space, with its repeats.
_RUN = re.compile(r"(\\r\\n|\\x\w{2}|\\u\w{4}|\\U\w{8}|\\.|\W|[_ĠĊĉ])\1*")


def styled(text: str, style: str = "") -> Content:
    shown = visible_lines(text)
    return Content.styled(shown, style) if style else Content(shown)


def lines(parts: Iterable[Content]) -> Content:
    return Content("\n").join(parts)


def labelled(label: str, text: str, width: int, style: str = "") -> Content:
    return styled(f"{label:{width}}", MUTED) + styled(text, style)


def severity_label(severity: str) -> str:
    return f"{SEVERITY_MARKS[severity]} {severity}"


def steady(text: str) -> str:
    """Escape `text` so that it has the same width in every terminal.

    Control and invisible characters are escaped as by `visible`. So are combining marks with no letter under them, and
    characters that may join a neighbour, such as flag letters and skin tones.
    """
    shown = visible(text)
    if shown.isascii():
        return shown
    pieces = [""]
    for character in shown:
        has_base = len(pieces[-1]) == 1 and unicodedata.category(pieces[-1])[0] in "LM"
        pieces.append(character if _is_steady(character, has_base) else ascii(character)[1:-1])
    return "".join(pieces)


def _is_steady(character: str, has_base: bool) -> bool:
    category = unicodedata.category(character)
    if category in ("Mn", "Me", "Mc"):
        return has_base
    is_joining = any(first <= ord(character) <= last for first, last in _JOINING_RANGES)
    return not is_joining and cell_len(character) > 0


def fitted(text: str, width: int, right: bool = False) -> str:
    """Return `text` cut short with an ellipsis, or padded with spaces, to exactly `width` terminal cells."""
    spare = width - cell_len(text)
    if spare < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * spare + text if right else text + " " * spare


def condensed(text: str) -> str:
    """Shorten each long run of spaces or signs in the escaped `text` to one and a count, as in `␣×24`."""

    def count(run: re.Match[str]) -> str:
        short = f"{run[1].replace(' ', '␣')}×{len(run[0]) // len(run[1])}"
        if text[run.end() : run.end() + 1].isdigit():
            short = f"({short})"
        return short if len(short) < len(run[0]) else run[0]

    return _RUN.sub(count, text)


def masked(text: str) -> str:
    """Replace each control or invisible character of `text`, except tab, with one printable stand-in such as `␛`.

    Unlike escaping, this keeps every character's position, which text editors need.
    """
    return "".join(c if c == "\t" or visible(c) == c else _stand_in(c) for c in text)


def _stand_in(character: str) -> str:
    return chr(_CONTROL_PICTURES + ord(character)) if character < " " else "�"
