"""The writing of a command's result in the chosen `--format`, to stdout or to the `--output` file."""

import dataclasses
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from vocabdb.cli.common import checked_output, notice
from vocabdb.cli.writers import WRITERS, Row, as_arrow
from vocabdb.disk.scratch import replacing, write_parquet
from vocabdb.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from vocabdb.database import Data, Database
    from vocabdb.store.reader import Params

FORMATS = ("table", "json", "jsonl", "csv", "markdown", "parquet")
TABLE_ROWS = 1000
FORMAT_BY_SUFFIX = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".md": "markdown",
    ".parquet": "parquet",
}


@dataclass(frozen=True)
class Output:
    """Where a result goes, and in which format. `option` is the one that named the `path`."""

    format: str
    path: Path | None
    limit: int | None = None
    option: str = "output"

    @property
    def is_for_people(self) -> bool:
        return self.format == "table"

    @contextmanager
    def opened(self) -> Iterator[IO[str]]:
        if self.path is None:
            yield sys.stdout
        else:
            with replacing(self.path, before=self._keep_replaced) as stream:
                yield stream

    def _keep_replaced(self, old: Path, new: Path) -> None:
        """Back up the file `old`, unless this very command, with the same arguments, wrote it."""
        from vocabdb.disk.backups import keep_replaced

        context = click.get_current_context()
        arguments = hashlib.sha256(ascii([self.option, sorted(context.params.items())]).encode()).hexdigest()
        keep_replaced(old, new, f"{context.command.name} {arguments}", notice)

    def lines(self, lines: Iterable[str]) -> None:
        with self.opened() as stream:
            for line in lines:
                click.echo(line, stream)

    def query(self, database: "Database", query: str, params: "Params" = None, data: "Data" = None) -> int:
        """Run an SQL query, write its result, and return the number of rows written."""
        if self.format == "parquet":
            return self.arrow(database.sql(query, params, self.limit + 1 if self.limit else None, data=data))
        return database.stream(query, params, self.rows, data=data)

    def arrow(self, table: "pa.Table") -> int:
        if self.format != "parquet":
            batches = table.to_batches(10_000)
            rows = (row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True))
            return self.rows(table.column_names, rows)
        if self.limit and len(table) > self.limit:
            table = table.slice(0, self.limit)
            _announce_cut(self.limit)
        write_parquet(table, Path(str(self.path)), self._keep_replaced)
        return len(table)

    def records(self, kind: Any, records: Iterable[Any]) -> int:
        """Write a row for each of `records`, which are instances of the dataclass `kind`, and return their number."""
        names = [field.name for field in dataclasses.fields(kind)]
        return self.rows(names, ([getattr(record, name) for name in names] for record in records))

    def rows(self, names: Sequence[str], rows: Iterable[Row]) -> int:
        if self.format == "parquet":
            return self.arrow(as_arrow(names, list(rows)))
        limit = TABLE_ROWS if self.limit is None and self.is_for_people else self.limit
        remaining = iter(rows)
        count = 0

        def within_limit() -> Iterator[Row]:
            nonlocal count
            for row in islice(remaining, limit or None):
                count += 1
                yield row

        with self.opened() as stream:
            WRITERS[self.format](stream, names, within_limit())
        if next(remaining, None) is not None:
            _announce_cut(count)
        return count


def _announce_cut(count: int) -> None:
    notice(f"the result is cut to its first {count:,} rows; --limit 0 gives them all")


def output_options(*extra_formats: str, has_limit: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that adds `--format` and `--output` to a command, and passes them as one `Output`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_output(format: str | None, output: Path | None, row_limit: int | None = None, **rest: Any) -> Any:
            format = format or FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
            if format == "parquet" and output is None:
                raise UsageError("--format parquet writes a file; name it with --output")
            # The export of a database has a guard of its own, and a check may renew its baseline.
            is_database = "duckdb" in extra_formats and rest["target"] is None
            if output is not None and not is_database:
                checked_output(output, "output", but=["baseline"])
            return command(output=Output(format, output, row_limit), **rest)

        choice = click.Choice([*FORMATS, *extra_formats])
        file = click.Path(dir_okay="duckdb" in extra_formats, path_type=Path)
        options = [
            click.option("-f", "--format", type=choice, help="Default: by the --output suffix, else table."),
            click.option("-o", "--output", type=file, help="Write to this file instead of stdout."),
        ]
        described = f"At most this many rows; 0 for all. Default: {TABLE_ROWS:,} in a table, else all."
        options += (
            [click.option("--limit", "row_limit", type=click.IntRange(0), metavar="N", help=described)]
            if has_limit
            else []
        )
        decorated: Callable[..., Any] = with_output
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate
