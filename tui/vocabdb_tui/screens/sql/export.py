"""The export of SQL results: a query's whole result to a file, or the shown rows to the clipboard."""

import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from vocabdb import Database
from vocabdb.cli.writers import WRITERS
from vocabdb.disk.scratch import replacing, write_parquet
from vocabdb.errors import UsageError
from vocabdb.text import plain, spreadsheet_text, visible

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
    """Write a query's rows to `path` and return their number. The file appears only once it is complete."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        table = db.sql(query, params)
        write_parquet(table, path)
        return len(table)
    counter = itertools.count()
    with replacing(path) as file:
        write = partial(WRITERS[suffix[1:]], file)
        db.stream(query, params, lambda names, rows: write(names, (row for row, _ in zip(rows, counter, strict=False))))
    return next(counter)


def clipboard_text(names: Sequence[str], rows: Values) -> str:
    """Format rows as tab-separated text for the clipboard, with control characters escaped to be safe in a terminal."""
    return "\n".join("\t".join(visible(_flat(value)) for value in row) for row in (names, *rows))


def _flat(value: object) -> str:
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(plain(value), ensure_ascii=False)
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)
