"""Writers of result rows as a text table, JSON, JSONL, CSV, TSV or Markdown."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

import click

from vocabdb.cli.table import table_lines
from vocabdb.text import cell_text, markdown_lines, plain, spreadsheet_text, unique_names

if TYPE_CHECKING:
    import pyarrow as pa


Row = Sequence[Any]


def json_text(value: Any) -> str:
    """Return `value` as ASCII-only JSON, so that control characters in a token cannot act on a terminal."""
    return json.dumps(plain(value))


def as_arrow(names: Sequence[str], rows: list[Row]) -> "pa.Table":
    import pyarrow as pa

    def column(values: list[Any]) -> pa.Array:
        try:
            if not any(isinstance(value, dict) for value in values):
                return pa.array(values)
        except pa.ArrowException:
            pass
        return pa.array([json_text(value) for value in values])  # nested values of no one type

    return pa.table([column([row[i] for row in rows]) for i in range(len(names))], names=list(names))


def _objects(names: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    keys = unique_names(names)
    return (json_text(dict(zip(keys, row, strict=True))) for row in rows)


def _write_json(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    stream.write("[")
    for position, text in enumerate(_objects(names, rows)):
        stream.write(",\n " + text if position else text)
    stream.write("]\n")


def _write_jsonl(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    stream.writelines(text + "\n" for text in _objects(names, rows))


def _write_csv(stream: IO[str], names: Sequence[str], rows: Iterable[Row], delimiter: str = ",") -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return spreadsheet_text(cell_text(value) if stream.isatty() else value)
        value = value if isinstance(value, float) else plain(value)
        return json.dumps(value) if isinstance(value, list | dict | bool) else value

    writer = csv.writer(stream, delimiter=delimiter)
    writer.writerow(map(cell, names))
    writer.writerows(map(cell, row) for row in rows)


def _write_markdown(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    stream.writelines(f"{line}\n" for line in markdown_lines(names, rows))


def _write_table(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    lines = table_lines(names, rows, fits_terminal=stream.isatty())
    while some := list(islice(lines, 1000)):
        click.echo("\n".join(some), stream)


WRITERS: dict[str, Callable[[IO[str], Sequence[str], Iterable[Row]], None]] = {
    "table": _write_table,
    "json": _write_json,
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "tsv": partial(_write_csv, delimiter="\t"),
    "markdown": _write_markdown,
}
