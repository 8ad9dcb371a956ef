"""The column definitions and row sources of the explorer's tables. A source's methods run in a background thread."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from vocabdb import Database
from vocabdb.store.search import sql_string
from vocabdb.text import cell_text, quoted, visible

Row = Mapping[str, Any]
LONGEST_TOKEN = 2000  # characters that are shown or counted


@dataclass(frozen=True)
class Column:
    """The definition of one column of a table widget.

    With no `width` the column fits its cells. `share` is its weight when spare width is divided up. It is hidden if the
    table is narrower than `needs`. `tone` names the `table--*` style of a row's cell. `short` is its heading in a
    narrow table. If it `holds_tokens`, a cell that does not fit has its runs of spaces and signs counted.
    """

    key: str
    title: str | None = None
    width: int | None = None
    share: int = 0
    needs: int = 0
    is_number: bool = False
    text: Callable[[Row], str] | None = None
    tone: Callable[[Row], str | None] | str | None = None
    largest_first: bool = False
    hides_if_empty: bool = False  # until a row has a value in it that is not zero
    short: str | None = None
    holds_tokens: bool = False

    @property
    def heading(self) -> str:
        return self.key if self.title is None else self.title

    def text_of(self, row: Row) -> str:
        return self.text(row) if self.text else cell_text(row[self.key])

    def tone_of(self, row: Row) -> str | None:
        return self.tone(row) if callable(self.tone) else self.tone


def count_column(key: str, title: str | None = None, tone: str | None = None, needs: int = 0) -> Column:
    """Return a table column for counts, with thousands separators and a faint dot for zero."""
    return Column(
        key,
        title,
        needs=needs,
        is_number=True,
        largest_first=True,
        text=lambda row: "" if row[key] is None else f"{row[key]:,}" if row[key] else "·",
        tone=lambda row: tone if row[key] else "muted",
    )


def token_column(title: str, width: int, share: int) -> Column:
    """Return a table column that shows the `bytes` of a token as quoted text."""
    return Column("bytes", title, width, share, holds_tokens=True, text=lambda row: quoted(row["bytes"], LONGEST_TOKEN))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


@dataclass(frozen=True)
class Order:
    key: str
    descending: bool = False

    def __str__(self) -> str:
        return self.key + (" DESC" if self.descending else "")


class Rows:
    """The base class of the sources from which a table widget fetches its rows, a page at a time.

    `sql` is the query behind the rows, if there is one. `columns` is set by a source that knows its columns only after
    it has run. Only rows that contain the text `search` are given.
    """

    search = ""
    sql: str | None = None
    columns: Sequence[Column] = ()
    can_sort = False
    is_quick = False

    def open(self, order: Order | None, size: int) -> tuple[int, Sequence[Row]]:
        """Load the source, and return its total number of rows and its first `size` rows."""
        raise NotImplementedError

    def page(self, order: Order | None, start: int, size: int) -> Sequence[Row]:
        raise NotImplementedError

    def sql_in(self, order: Order | None) -> str | None:
        return self.sql


class QueryRows(Rows):
    """A source of table rows from a SQL query, which DuckDB filters, sorts and pages.

    `usual_order`, the default ORDER BY, must leave no ties, or pages could overlap. `count` is a quicker query for
    the `total` of the rows, if there is one.
    """

    can_sort = True
    is_quick = True

    def __init__(self, db: Database, select: str, usual_order: str, count: str | None = None) -> None:
        self._db = db
        self._select = select
        self._usual_order = usual_order
        self._count = count

    @property
    def _searched(self) -> str:
        found = f"contains(lower(concat_ws(' ', *COLUMNS(*))), {literal(self.search.lower())})"
        return f"SELECT * FROM (\n{self._select}\n) WHERE {found}" if self.search else self._select

    def open(self, order: Order | None, size: int) -> tuple[int, Sequence[Row]]:
        first = self.page(order, 0, size)
        if len(first) < size:
            return len(first), first
        count = self._count if self._count and not self.search else f"SELECT count(*) AS total FROM ({self._searched})"
        return self._db.rows(count)[0]["total"], first

    def page(self, order: Order | None, start: int, size: int) -> Sequence[Row]:
        return self._db.rows(f"{self.sql_in(order)} LIMIT {size} OFFSET {start}")

    def sql_in(self, order: Order | None) -> str:
        terms = [str(order)] if order else []
        return f"{self._searched}\nORDER BY {', '.join(dict.fromkeys([*terms, self._usual_order]))}"


class ListRows(Rows):
    """A source of table rows from a Python list. `load` is called once, and `to_row` converts items only as needed."""

    can_sort = True

    def __init__(self, load: Callable[[], Sequence[Any]], sql: str | None, to_row: Callable[[Any], Row] = dict) -> None:
        self.sql = sql
        self.items: Sequence[Any] = ()
        self._shown: Sequence[Any] = ()
        self._load = cache(load)
        self._to_row = to_row

    def open(self, order: Order | None, size: int) -> tuple[int, Sequence[Row]]:
        self.items = shown = self._load()
        if search := self.search:
            shown = [item for item in shown if holds(self._to_row(item).values(), search)]
        if order is not None:
            shown = sorted(shown, key=lambda item: _rank(self._to_row(item)[order.key]), reverse=order.descending)
        self._shown = shown
        return len(shown), self.page(order, 0, size)

    def page(self, order: Order | None, start: int, size: int) -> Sequence[Row]:
        return [self._to_row(item) for item in self._shown[start : start + size]]


def holds(values: Iterable[object], search: str) -> bool:
    """Return whether any of a row's `values`, as a table shows it, contains `search`, ignoring case."""
    return any(search.lower() in cell_text(value).lower() for value in values)


def _rank(value: Any) -> tuple[int, Any]:
    return (0, 0) if value is None else (1, value) if is_number(value) else (2, cell_text(value))


def literal(text: str) -> str:
    """Return `text` as a SQL string literal, hex-encoded if it has characters that are unsafe to show in the editor."""
    if visible(text) == text:
        return sql_string(text)
    return f"decode(from_hex('{text.encode(errors='replace').hex()}'))"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts)) or "NULL"


def where(conditions: Sequence[str]) -> str:
    return "\nWHERE " + "\n  AND ".join(conditions) if conditions else ""


def stored_target(db: Database, model: str, file: str | None = None) -> str:
    """Return the string by which the API finds the stored `model`, with `:file` appended if `file` is given.

    The API tries such a string as a path first, so `@revision` is added if a local path has the model's name.
    """
    suffix = f":{file}" if file else ""
    if os.path.lexists(model + suffix):
        for row in db.rows("SELECT revision FROM models WHERE model = ?", [model]):
            return f"{model}@{row['revision']}{suffix}"
    return model + suffix
