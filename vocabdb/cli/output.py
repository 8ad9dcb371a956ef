"""Rows in each `--format`."""

import csv
import dataclasses
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from vocabdb.cli.common import notice
from vocabdb.errors import UsageError
from vocabdb.output.display import cell_text, markdown_text, spreadsheet_text
from vocabdb.output.table import table_lines

if TYPE_CHECKING:
    import pyarrow as pa

    from vocabdb.database import Database
    from vocabdb.store.reader import Params

FORMATS = ("table", "json", "jsonl", "csv", "markdown", "parquet")
TABLE_ROWS = 1000
_FORMAT_BY_SUFFIX = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".md": "markdown",
    ".parquet": "parquet",
}
Row = Sequence[Any]


def plain(value: Any) -> Any:
    """As JSON holds it: bytes as hex, times in ISO form, and no NaN."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else str(value)


def json_text(value: Any) -> str:
    """In ASCII, so that no token can act on a terminal."""
    return json.dumps(plain(value))


@dataclass(frozen=True)
class Output:
    format: str
    path: Path | None
    limit: int | None = None

    @property
    def is_for_people(self) -> bool:
        return self.format == "table"

    @contextmanager
    def opened(self) -> Iterator[IO[str]]:
        if self.path is None:
            yield sys.stdout
        else:
            with self.path.open("w", encoding="utf-8", newline="") as stream:
                yield stream

    def lines(self, lines: Iterable[str]) -> None:
        with self.opened() as stream:
            for line in lines:
                click.echo(line, stream)

    def query(self, database: "Database", query: str, params: "Params" = None) -> int:
        """Write a query's result, and count the rows written."""
        if self.format == "parquet":
            return self.arrow(database.sql(query, params))
        return database.stream(query, params, self.rows)

    def arrow(self, table: "pa.Table") -> int:
        if self.format != "parquet":
            batches = table.to_batches(10_000)
            rows = (row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True))
            return self.rows(table.column_names, rows)
        import pyarrow.parquet as pq

        if self.limit and len(table) > self.limit:
            table = table.slice(0, self.limit)
            _announce_cut(self.limit)
        with Path(str(self.path)).open("wb") as stream:
            pq.write_table(table, stream, compression="zstd")
        return len(table)

    def records(self, kind: Any, records: Iterable[Any]) -> int:
        """Instances of the dataclass `kind`, a row each."""
        names = [field.name for field in dataclasses.fields(kind)]
        return self.rows(names, ([getattr(record, name) for name in names] for record in records))

    def rows(self, names: Sequence[str], rows: Iterable[Row]) -> int:
        if self.format == "parquet":
            return self.arrow(_as_arrow(names, list(rows)))
        limit = TABLE_ROWS if self.limit is None and self.is_for_people else self.limit
        remaining, count = iter(rows), 0

        def within_limit() -> Iterator[Row]:
            nonlocal count
            for row in islice(remaining, limit or None):
                count += 1
                yield row

        with self.opened() as stream:
            _WRITERS[self.format](stream, names, within_limit())
        if next(remaining, None) is not None:
            _announce_cut(count)
        return count


def _announce_cut(count: int) -> None:
    notice(f"the result is cut to its first {count:,} rows; --limit 0 gives them all")


def _as_arrow(names: Sequence[str], rows: list[Row]) -> "pa.Table":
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
    # A join can repeat a column's name, and an object cannot.
    keys = [f"{name}_{names[:i].count(name)}" if name in names[:i] else name for i, name in enumerate(names)]
    return (json_text(dict(zip(keys, row, strict=True))) for row in rows)


def _write_json(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    stream.write("[")
    for position, text in enumerate(_objects(names, rows)):
        stream.write(",\n " + text if position else text)
    stream.write("]\n")


def _write_jsonl(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    stream.writelines(text + "\n" for text in _objects(names, rows))


def _write_csv(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return spreadsheet_text(cell_text(value) if stream.isatty() else value)
        value = plain(value)
        return json.dumps(value) if isinstance(value, list | dict | bool) else value

    writer = csv.writer(stream)
    writer.writerow(map(cell, names))
    writer.writerows(map(cell, row) for row in rows)


def _write_markdown(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    def line(cells: Row) -> str:
        return "| " + " | ".join(markdown_text(cell_text(cell)) for cell in cells) + " |\n"

    stream.write(line(names) + re.sub(r"[^|\n]+", "---", line([""] * len(names))))
    stream.writelines(map(line, rows))


def _write_table(stream: IO[str], names: Sequence[str], rows: Iterable[Row]) -> None:
    click.echo("\n".join(table_lines(names, list(rows), fits_terminal=stream.isatty())), stream)


_WRITERS = {
    "table": _write_table,
    "json": _write_json,
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "markdown": _write_markdown,
}


def output_options(*extra_formats: str, has_limit: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds `--format` and `--output`, and hands the command one `output` argument."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_output(format: str | None, output: Path | None, row_limit: int | None = None, **rest: Any) -> Any:
            format = format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
            if format == "parquet" and output is None:
                raise UsageError("--format parquet writes a file; name it with --output")
            return command(output=Output(format, output, row_limit), **rest)

        choice, file = click.Choice([*FORMATS, *extra_formats]), click.Path(dir_okay=False, path_type=Path)
        options = [
            click.option("-f", "--format", type=choice, help="Default: by the --output suffix, else table."),
            click.option("-o", "--output", type=file, help="Write to this file instead of stdout."),
        ]
        described = f"At most this many rows; 0 for all. Default: {TABLE_ROWS:,} in a table, else all."
        options += [
            click.option("--limit", "row_limit", type=click.IntRange(0), metavar="N", help=described)
        ] * has_limit
        decorated: Callable[..., Any] = with_output
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate
