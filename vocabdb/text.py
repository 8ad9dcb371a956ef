"""Formatting of values for display, escaped so that untrusted text cannot move the cursor, hide or reorder a line."""

import dataclasses
import itertools
import math
import os
import re
import shlex
import sys
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass


_NAMED_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
# Letters and marks by category that still draw nothing: fillers, the grapheme joiner, variation selectors.
_BLANK_RANGES = (
    *((0x034F, 0x034F), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x2800, 0x2800)),
    *((0x3164, 0x3164), (0xFE00, 0xFE0F), (0xFFA0, 0xFFA0), (0xE0100, 0xE01EF)),
)


def _escape(character: str) -> str:
    point = ord(character)
    if 0xDC80 <= point <= 0xDCFF:  # a byte that is not UTF-8, as surrogateescape carries it
        return f"\\x{point - 0xDC00:02x}"
    is_blank = any(first <= point <= last for first, last in _BLANK_RANGES)
    if character.isprintable() and not is_blank:
        return character
    if point < 0x80:
        return _NAMED_ESCAPES.get(character, f"\\x{point:02x}")
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"


def visible(value: str | bytes) -> str:
    """Return `value` as one printable line, with control characters, invisible characters and invalid UTF-8 escaped.

    If `value` is bytes, backslashes are doubled, so that a newline differs from a backslash followed by an n.
    """
    text = value.replace(b"\\", b"\\\\").decode(errors="surrogateescape") if isinstance(value, bytes) else value
    return text if text.isascii() and text.isprintable() else "".join(map(_escape, text))


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def quoted(value: str | bytes, limit: int = 60) -> str:
    """Return `value` escaped and in single quotes, so that spaces at its ends show, cut to `limit` characters.

    A value with an apostrophe gets double quotes. Backslashes are doubled, so that escapes are unambiguous.
    """
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    shown = visible(text[:limit].replace("\\", "\\\\"))
    mark = '"' if "'" in shown and '"' not in shown else "'"
    return f"{mark}{shown}{mark}" + ("…" if len(text) > limit else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], limit: int = 3) -> str:
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def id_ranges(ids: Iterable[int], limit: int = 4, form: str = "{}") -> str:
    """Format `ids` as at most `limit` ranges: [1, 2, 3, 7] gives `1-3, 7`. Any other ids are only counted."""
    runs: list[list[int]] = []
    for token_id in sorted(set(ids)):
        if runs and runs[-1][1] + 1 == token_id:
            runs[-1][1] = token_id
        else:
            runs.append([token_id, token_id])
    ranges = ["-".join(form.format(end) for end in dict.fromkeys(run)) for run in runs]
    rest = sum(last - first + 1 for first, last in runs[limit:])
    return ", ".join(ranges[:limit]) + (f" and {rest:,} more" if rest else "")


def copy_name(model: str) -> str:
    """Return an unused folder name for a repaired model: `owner/model` gives `model-fixed`, or `model-fixed-2`."""
    name = re.sub(r"[^\w.-]+", "-", model.replace(os.sep, "/").rstrip("/").rpartition("/")[2]).strip(".-")
    first = f"{name}-fixed" if name else "fixed"
    names = (f"{first}-{number}" if number > 1 else first for number in itertools.count(1))
    return next(each for each in names if not os.path.lexists(each))


def markdown_text(text: str) -> str:
    """Return `text` as one line, escaped so that Markdown reads nothing in it as markup, HTML or a table's `|`."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible(text))


def cell_text(value: object) -> str:
    """Format a value of any type as one line for a table cell; empty or space-edged text is put in quotes."""
    if isinstance(value, str | bytes):
        shown = visible(value)
        return shown if shown and shown == shown.strip() else f"'{shown}'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{cell_text(key)}: {cell_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, float):
        return f"{value:.8g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else visible(str(value))


def spreadsheet_text(text: str) -> str:
    """Return `text` with an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def stage_text(type_name: str, config: Mapping[str, Any]) -> str:
    """Format a step of a tokenizer's pipeline with the settings that are on, such as `Prepend prepend=▁`."""
    if type_name == "TemplateProcessing":
        pieces = (next(iter(piece.items())) for piece in config.get("single", ()) if isinstance(piece, dict) and piece)
        names = (str(value.get("id")) if kind == "SpecialToken" else "$text" for kind, value in pieces)
        return visible(f"{type_name} {' '.join(names)}")
    settings = (
        key if value is True else f"{key}={cell_text(_unwrapped(value))}"
        for key, value in config.items()
        if key != "type" and value is not None and value is not False
    )
    return visible(" ".join([type_name, *settings]).strip())


def _unwrapped(value: Any) -> Any:
    """Unwrap a tokenizer.json pattern for display: {"Regex": "a+"} gives a+, and {"String": "a+"} gives 'a+'."""
    if isinstance(value, dict) and list(value) == ["String"] and str(value["String"]).strip():
        return f"'{value['String']}'"
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def unique_names(names: Sequence[str]) -> list[str]:
    """Return the column `names` with repeats numbered: a second `a` becomes `a_1`.

    A SQL join can repeat a column's name, but a dict cannot repeat a key.
    """
    unique: list[str] = []
    for name in names:
        numbered = (f"{name}_{n}" for n in itertools.count(1) if f"{name}_{n}" not in (*names, *unique))
        unique.append(next(numbered) if name in unique else name)
    return unique


def bar(share: float, width: int = 20) -> str:
    return bar_of(round(share * width * 8))


def bar_of(eighths: int) -> str:
    """Return a horizontal bar of block characters, `eighths` eighths of a character wide: 12 gives `█▌`."""
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


_SHIFTED = range(0x100, 0x144)  # the characters that ByteLevel writes for white space and control bytes


def spelling_of(token: str, value: bytes) -> str:
    """Return `token` for display, turning a tiktoken file's base64 into the byte-level form: `IHRoZQ==` is `Ġthe`.

    `value` is the token's bytes. Any other token is returned unchanged.
    """
    if token != b64encode(value).decode():
        return token
    from vocabdb_ingest import to_byte_level

    return to_byte_level(value)


def with_spellings(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    """Yield `rows` with any base64 tiktoken token in the `token` column made readable, such as `Ġthe`.

    The column `names` must include `token` and `bytes`.
    """
    token, value = names.index("token"), names.index("bytes")
    return ([*row[:token], spelling_of(row[token], row[value]), *row[token + 1 :]] for row in rows)


def unspelled(spelling: str) -> str | None:
    """Return the plain text of a token spelled like `▁the` or `Ġthe` (" the"), or None if it has no such mark.

    Bytes that are not valid UTF-8 become surrogate escapes.
    """
    if "▁" in spelling:
        return spelling.replace("▁", " ")
    if not any(ord(character) in _SHIFTED for character in spelling) or not spelling.isprintable():
        return None
    import pyarrow as pa

    from vocabdb_ingest import from_byte_level

    text: str = from_byte_level(pa.array([spelling]))[0].as_py().decode(errors="surrogateescape")
    return None if text == spelling else text


def command_line(*words: str) -> str:
    """Return `words` quoted as this system's shell needs them, for the user to paste."""
    if sys.platform != "win32":
        return shlex.join(words)
    # cmd.exe and PowerShell share only double quotes, which no path there holds.
    return " ".join(
        word if re.fullmatch(r"[\w.:/\\=-]+", word) else '"' + word.replace('"', '""') + '"' for word in words
    )


def script_name(script: str | None) -> str:
    """Return the everyday name of a value of the column `script`."""
    return "digits and symbols" if script == "Common" else script or "partial UTF-8"


def plain(value: Any) -> Any:
    """Return `value` as JSON-compatible data: dataclasses as dicts, bytes as hex, times in ISO form, NaN as None."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "__struct_fields__"):  # msgspec's kind of dataclass
        return {name: plain(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, dict):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else str(value)


def markdown_lines(names: Sequence[str | None], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    def line(cells: Sequence[Any]) -> str:
        return "| " + " | ".join(markdown_text(cell_text(cell)) for cell in cells) + " |"

    yield line(names)
    yield "|" + "---|" * len(names)
    yield from map(line, rows)


def without_empty_columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> tuple[list[str], list[list[Any]]]:
    """Return the column names and the rows of a table, without the columns that hold no value in any row."""
    kept = [place for place in range(len(names)) if any(row[place] not in (None, "") for row in rows)]
    return [names[place] for place in kept], [[row[place] for place in kept] for row in rows]


def percent(share: float) -> str:
    """Format a share, so that neither a few nor nearly all are rounded to none or all."""
    if 0 < share < 0.01:
        return "under 1%"
    return f"{min(share, 0.99) if share < 1 else 1:.0%}"
