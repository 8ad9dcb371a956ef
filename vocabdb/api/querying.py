"""SQL over the store."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from vocabdb.errors import QueryError, UsageError, suggestion
from vocabdb.store.reader import Params, Reader
from vocabdb.store.search import Mode, find_query
from vocabdb.views import public_views

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

Result = TypeVar("Result")
_ROWS_A_FETCH = 10_000


@dataclass(frozen=True)
class Column:
    """A column of a view or table macro, as `vocabdb schema` lists it."""

    view: str
    column: str
    type: str
    description: str


class Querying:
    """Safe to share between threads. Every query sees the newest commit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader = Reader(path)

    @property
    def generation(self) -> int:
        """Rises with each commit, by any process. It costs one `stat` to ask."""
        return self._reader.manifest.generation

    def sql(self, query: str, params: Params = None) -> "pa.Table":
        """Run one SELECT. `params` is a list for `?`, or a dict for `$name`."""
        return self._reader.arrow(query, params)

    def rows(self, query: str, params: Params = None) -> list[dict[str, Any]]:
        """As `sql`, but as plain Python values."""
        return self._reader.dicts(query, params)

    def stream(
        self, query: str, params: Params, consume: Callable[[list[str], Iterator[tuple[Any, ...]]], Result]
    ) -> Result:
        """Hand the column names and the rows to `consume`, without holding them all. JSON comes parsed."""
        has_started = False

        def fetch(cursor: "DuckDBPyConnection") -> Result:
            nonlocal has_started
            if has_started:
                raise QueryError("the store was compacted while the rows were read; run the query again")
            first = cursor.execute(query, params).fetchmany(_ROWS_A_FETCH)
            has_started = True
            return consume([column[0] for column in cursor.description], _all_rows(first, cursor))

        return self._reader.run(query, fetch)

    def interrupt(self, thread_id: int) -> None:
        """Cancel the query that this thread is running, if any. It raises QueryError there."""
        self._reader.interrupt(thread_id)

    def find(self, text: str, mode: Mode = "exact", model: str | None = None) -> "pa.Table":
        """The stored tokens that match, by `exact` text, `substring`, `regex` or `hex` bytes."""
        return self.sql(find_query(text, mode, model))

    def schema(self, view: str | None = None) -> list[Column]:
        views = public_views()
        if view is not None and view not in views:
            raise UsageError(f"there is no view named {view}.{suggestion(view, views)}")
        columns = []
        for own in [views[view]] if view else views.values():
            arguments = ", ".join("''::BLOB" if own.name == "find_bytes" else "''" for _ in own.parameters)
            source = f"{own.name}({arguments})" if arguments else own.name
            for row in self.rows(f"DESCRIBE SELECT * FROM {source}"):
                name = row["column_name"]
                columns.append(Column(own.name, name, row["column_type"], own.describe(name)))
        return columns


def _all_rows(batch: list[tuple[Any, ...]], cursor: "DuckDBPyConnection") -> Iterator[tuple[Any, ...]]:
    is_json = [str(column[1]) == "JSON" for column in cursor.description]
    while batch:
        yield from (_with_json_parsed(row, is_json) for row in batch) if any(is_json) else batch
        batch = cursor.fetchmany(_ROWS_A_FETCH)


def _with_json_parsed(row: tuple[Any, ...], is_json: list[bool]) -> tuple[Any, ...]:
    return tuple(json.loads(v) if parses and v is not None else v for v, parses in zip(row, is_json, strict=True))
