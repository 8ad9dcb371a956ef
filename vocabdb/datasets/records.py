"""Streaming readers of the records in JSON Lines, JSON, CSV, Parquet and text files.

Each record has its line number. A record that cannot be read is reported, and reading goes on.
"""

import csv
import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

import msgspec

from vocabdb.datasets.files import READ_ERRORS, DataFile, UnreadableError
from vocabdb.text import quoted

LONGEST_ROW = 16_000_000  # characters
_TOO_LONG = f"it is longer than {LONGEST_ROW:,} characters"
CUT_OFF = "the file is cut off before the end of its array"
_NOT_UTF_8 = "it is not UTF-8"
_BLOCK = 1 << 20
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ELEMENT = re.compile(r"[^\s,\[\]]")


class Record(msgspec.Struct):
    """One raw row of a data file: its parsed `value`, or else the `problem` that kept it from being read.

    `size` is its approximate length in characters, and `read` counts the bytes of the file that are read so far.
    """

    line: int | None
    value: Any = None
    problem: str = ""
    size: int = 0
    read: int = 0


def records_of(file: DataFile, columns: Collection[str]) -> Iterator[Record]:
    """Yield the raw rows of a data file. In Parquet only `columns` are read, and the other columns come as None."""
    if file.format == "Parquet":
        yield from _parquet(file, columns)
        return
    readers: dict[str, Callable[[IO[str]], Iterator[Record]]] = {
        "JSON Lines": _json_lines,
        "JSON": _json_array,
        "CSV": lambda text: _csv(text, file.delimiter),
        "text": _text_lines,
    }
    with file.opened("surrogateescape") as (text, tell):
        try:
            for record in readers[file.format](text):
                record.read = tell()
                yield record
        except READ_ERRORS as error:
            yield Record(None, problem=f"the rest of the file cannot be read ({error})")


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _lines(text: IO[str]) -> Iterator[Record]:
    """Yield a `Record` for each non-blank line of `text`: the line itself, or a problem if too long or not UTF-8."""
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_ROW), ""), 1):
        if len(line) == LONGEST_ROW:
            while line and line[-1] not in "\r\n":
                line = text.readline(LONGEST_ROW)
            yield Record(number, problem=_TOO_LONG)
        elif not line.isspace():
            yield Record(number, line.rstrip("\r\n")) if _is_unicode(line) else Record(number, problem=_NOT_UTF_8)


def _text_lines(text: IO[str]) -> Iterator[Record]:
    return (
        each if each.problem else Record(each.line, {"text": each.value}, size=len(each.value)) for each in _lines(text)
    )


def _json_lines(text: IO[str]) -> Iterator[Record]:
    # Files that were joined by `cat` keep the byte-order mark of each.
    return (each if each.problem else _parsed(each.line, each.value.removeprefix("\ufeff")) for each in _lines(text))


def _parsed(line: int | None, text: str) -> Record:
    try:
        return _checked(line, json.loads(text), text)
    except (ValueError, RecursionError) as error:
        return Record(line, problem=_json_problem(error))


def _checked(line: int | None, value: Any, text: str) -> Record:
    if _SURROGATE_ESCAPE.search(text) and not _is_unicode(json.dumps(value, ensure_ascii=False)):
        return Record(line, problem="it holds half of a surrogate pair, as a text that was cut within an emoji does")
    return Record(line, value, size=len(text))


def _json_problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "it holds too long a number"


def _json_array(text: IO[str]) -> Iterator[Record]:
    """Yield a `Record` for each element of a JSON array, or for each of several JSON objects that follow each other.

    After a malformed element, the next one is found by its indent.
    """
    decoder = json.JSONDecoder()
    buffer = text.read(_BLOCK)
    at = 0
    line = 1
    open_brackets = 0
    while True:
        start = found.start() if (found := _ELEMENT.search(buffer, at)) else len(buffer)
        first_line = line + buffer.count("\n", at, start)
        opened = buffer.count("[", at, start) - buffer.count("]", at, start)
        try:
            value, end = decoder.raw_decode(buffer, start)
            element = buffer[start:end]
            yield (
                _checked(first_line, value, element) if _is_unicode(element) else Record(first_line, problem=_NOT_UTF_8)
            )
        except (ValueError, RecursionError) as error:
            if (following := _next_element(buffer, at, start, getattr(error, "pos", start))) is not None:
                end = following
                yield Record(first_line, problem=_json_problem(error))
            elif len(buffer) - start < LONGEST_ROW and (more := text.read(max(_BLOCK, len(buffer) - start))):
                buffer = buffer[at:] + more
                at = 0
                continue
            else:
                if start < len(buffer):
                    yield Record(first_line, problem=f"{_json_problem(error)}, and no later row could be found")
                elif open_brackets + opened > 0:
                    yield Record(first_line, problem=CUT_OFF)
                return
        open_brackets += opened
        at = end
        line = first_line + buffer.count("\n", start, end)


def _next_element(buffer: str, at: int, start: int, fault: int) -> int | None:
    """Return the offset in `buffer` at which to resume after a malformed JSON element, or None if none is found.

    The offset is that of the line break before the next brace with the bad element's indent. No JSON string holds a
    line break.
    """
    _, has_own_line, indent = buffer[at:start].rpartition("\n")
    is_placed = start < len(buffer) and (has_own_line or not at)
    found = buffer.find(f"\n{indent}{{", max(start, fault - len(indent) - 1)) if is_placed else -1
    return None if found < 0 else found


def _csv(text: IO[str], delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_ROW)
    reader = csv.reader(text, delimiter=delimiter, strict=True)
    header: list[str] = []
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Record(line, problem=f"it is not CSV: {error}, by line {reader.line_num}")
            continue
        if not header:
            header = [name.strip() for name in cells]
            if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
                raise UnreadableError(f"its header has the column {quoted(repeated[0])} twice; rename one")
        elif cells and len(cells) != len(header):
            yield Record(line, problem=f"it has {len(cells)} cells under a header of {len(header)}")
        elif cells:
            is_read = all(map(_is_unicode, cells))
            value = dict(zip(header, cells, strict=True))
            size = sum(map(len, cells))
            yield Record(line, value, size=size) if is_read else Record(line, problem=_NOT_UTF_8)


def _parquet(file: DataFile, columns: Collection[str]) -> Iterator[Record]:
    import duckdb

    from vocabdb.store.connection import open_duckdb
    from vocabdb.store.search import sql_name, sql_string

    size = file.path.stat().st_size
    done = 0
    with open_duckdb(threads="1", enable_external_file_cache=False, temp_directory="") as connection:
        try:
            table = f"read_parquet({sql_string(glob.escape(str(file.path)))}, hive_partitioning = false)"
            names = connection.sql(f"FROM {table}").columns
            total = len(connection.sql(f"FROM {table}"))
            # Unneeded columns, which may hold images, are read as NULL, so only their names come through.
            parts = (f"{sql_name(name)} := {sql_name(name) if name in columns else 'NULL'}" for name in names)
            rows = connection.execute(f"SELECT to_json(struct_pack({', '.join(parts)})) FROM {table}")
            while batch := rows.fetchmany(256):
                done += len(batch)
                for (text,) in batch:
                    yield msgspec.structs.replace(_parsed(None, text), read=size * done // total)
        except duckdb.Error as error:
            if not done:
                raise UnreadableError(f"it is damaged ({error}); fetch it again") from None
            yield Record(None, problem=f"the rest of the file cannot be read ({error})")
