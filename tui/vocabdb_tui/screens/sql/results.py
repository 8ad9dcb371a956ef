"""The table source for the result of a query typed on the SQL screen."""

import itertools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from vocabdb import Database
from vocabdb.text import cell_text
from vocabdb_tui.rows import Column, Order, Row, Rows, holds, is_number

MOST_ROWS = 100_000
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$(\w*)\$.*?\$\1\$""", re.DOTALL)


def code_of(query: str) -> str:
    """Return `query` with its quoted strings and comments replaced by spaces, so that all offsets stay the same."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), query)


def parameters_of(query: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\$([A-Za-z_]\w*)", code_of(query))))


class Results(Rows):
    """The result of a user's SQL query, as a source of table rows.

    The query runs once and its first MOST_ROWS rows are kept: paging would run a costly query again, perhaps in another
    order. A row's keys are column positions ("1", "2", ...), since two columns may share a name.
    """

    can_sort = True

    def __init__(self, db: Database, query: str, params: Mapping[str, str]) -> None:
        self.params = params or None
        self.names: list[str] = []
        self.values: list[tuple[Any, ...]] = []
        self.is_cut = False
        self.seconds = 0.0
        self._last_started = 0.0
        self._all: list[tuple[Any, ...]] = []
        self._ran_in: list[Order | None] = []
        self._db = db
        self._query = query

    def query_in(self, order: Order | None) -> str:
        if order is None:
            return self._query
        return f"SELECT * FROM {self._subquery} ORDER BY {order}"

    @property
    def _subquery(self) -> str:
        end = code_of(self._query).find(";")
        return f"(\n{self._query if end < 0 else self._query[:end]}\n)"

    def frequencies(self, column: int) -> "Results":
        """Return a query that counts each value of `column` over the whole result, not only the rows that are kept."""
        name = self.names[column].replace('"', '""')
        query = f"""SELECT value AS "{name}", n AS "rows", round(100 * n / sum(n) OVER (), 1) AS "percent",
  rtrim(bar(n, 0, max(n) OVER (), 24)) AS histogram
FROM (SELECT #{column + 1} AS value, count(*) AS n FROM {self._subquery} GROUP BY 1)
ORDER BY 2 DESC, 1"""
        return Results(self._db, query, self.params or {})

    def sql_in(self, order: Order | None) -> str | None:
        return self.sql and self.query_in(order)

    def open(self, order: Order | None, size: int) -> tuple[int, Sequence[Row]]:
        started = self._last_started = time.perf_counter()
        if self._ran_in != [order]:
            self._run(order, size, started)
        search = self.search
        found = [values for values in self._all if holds(values, search)] if search else self._all
        if started != self._last_started:  # sorted or searched again meanwhile, so nobody waits for these rows
            return 0, ()
        self.values = found
        return len(self.values), self.page(order, 0, size)

    def _run(self, order: Order | None, size: int, started: float) -> None:
        names, values = self._db.stream(self.query_in(order), self.params, _first_rows)
        if started == self._last_started:
            self.names = names
            self.seconds = time.perf_counter() - started
            self._ran_in = [order]
            self._all = values[:MOST_ROWS]
            self.is_cut = len(values) > MOST_ROWS
            self.columns = self.columns or [self._column(index, size) for index in range(len(self.names))]

    def page(self, order: Order | None, start: int, size: int) -> Sequence[Row]:
        keys = [column.key for column in self.columns]
        return [dict(zip(keys, values, strict=True)) for values in self.values[start : start + size]]

    def _column(self, index: int, sample: int) -> Column:
        key = str(index + 1)
        return Column(
            key,
            self.names[index],
            is_number=any(is_number(values[index]) for values in self._all[:sample]),
            holds_tokens=True,
            text=partial(_text_at, key),
            tone=lambda row: "muted" if row[key] is None else None,
        )


def _first_rows(names: list[str], rows: Iterator[tuple[Any, ...]]) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the column `names` and the first MOST_ROWS + 1 `rows`. The extra row shows that the result was cut."""
    return names, list(itertools.islice(rows, MOST_ROWS + 1))


def _text_at(key: str, row: Row) -> str:
    return "NULL" if row[key] is None else cell_text(row[key])
