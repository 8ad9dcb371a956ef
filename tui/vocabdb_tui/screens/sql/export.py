"""A query's whole result in a file, or its shown rows for the clipboard."""

import csv
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from vocabdb import Database
from vocabdb.errors import UsageError
from vocabdb.output.display import spreadsheet_text, visible

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
Values = Iterable[Sequence[Any]]


def export_path(typed: str) -> Path:
    path = Path(os.path.expanduser(typed.strip()))
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"end the name with one of {', '.join(SUFFIXES)}")
    if path.exists():
        raise UsageError(f"{path} exists; choose another name")
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} is no folder")
    return path


def export(db: Database, query: str, params: Mapping[str, str] | None, path: Path) -> int:
    """Counts the rows. The file appears only when it is whole."""
    suffix, unfinished = path.suffix.lower(), path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        if suffix == ".parquet":
            count = _write_parquet(db, query, params, unfinished)
        else:
            with unfinished.open("w", encoding="utf-8", newline="") as file:
                count = db.stream(query, params, partial(_WRITERS[suffix], file))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return count


def clipboard_text(names: Sequence[str], rows: Values) -> str:
    """Tab-separated, and escaped, since it may be pasted into a terminal."""
    return "\n".join("\t".join(visible(_flat(value)) for value in row) for row in (names, *rows))


def _write_parquet(db: Database, query: str, params: Mapping[str, str] | None, path: Path) -> int:
    import pyarrow.parquet

    table = db.sql(query, params)
    pyarrow.parquet.write_table(table, path, compression="zstd")
    return len(table)


def _write_delimited(delimiter: str, file: TextIO, names: list[str], rows: Values) -> int:
    writer, count = csv.writer(file, delimiter=delimiter), 0
    writer.writerow(map(_flat, names))
    for row in rows:
        writer.writerow(map(_flat, row))
        count += 1
    return count


def _write_json(is_array: bool, file: TextIO, names: list[str], rows: Values) -> int:
    count = 0
    file.write("[" * is_array)
    for row in rows:
        record = _json(dict(zip(names, row, strict=True)))
        file.write(f"{',' * bool(count)}\n{record}" if is_array else f"{record}\n")
        count += 1
    file.write("\n]\n" * is_array)
    return count


def _flat(value: object) -> str:
    if isinstance(value, list | tuple | dict | bool):
        return _json(value)
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: object) -> object:
    """What JSON can hold: bytes as hex, and null for a float that is not finite."""
    if isinstance(value, dict):
        return {str(_plain(name)): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, str | int) else str(value)


_WRITERS = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".json": partial(_write_json, True),
    ".jsonl": partial(_write_json, False),
}
