"""Autocompletion in the SQL editor, for the names of views, columns, functions and models."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vocabdb import Database
from vocabdb.store.catalogue import Column
from vocabdb.store.functions import FUNCTIONS
from vocabdb.text import visible
from vocabdb_tui.screens.sql.results import code_of

_KEYWORDS = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "JOIN", "USING", "DISTINCT"),
    *("BETWEEN", "QUALIFY", "DESCRIBE"),
)
_WHOLE_WORDS = {"as", "on", "in", "is", "or", "by", "and", "not", "all", "asc", "desc", "end"}
_TAKES_MODEL = re.compile(
    r"(?i)\b((model|base|base_model)\s*(=|<>|!=|i?like|(not\s+)?in\s*\([\s,]*)|(diff\w*|encode|decode|token_count)\([\s,]*)\s*$"
)
_FUNCTIONS = """SELECT DISTINCT function_name AS name FROM duckdb_functions()
WHERE function_type IN ('scalar', 'aggregate', 'macro') AND regexp_full_match(name, '[a-z]\\w+')
    AND name NOT LIKE 'icu%'
ORDER BY length(name), name"""
_MODELS = "SELECT model AS name FROM models ORDER BY downloads DESC, model LIMIT 100000"
_MOST_OFFERS = 50


@dataclass(frozen=True)
class Names:
    """The names that the SQL editor can complete. `columns` maps each view to its column names."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    functions: Sequence[str] = ()
    models: Sequence[str] = ()

    @classmethod
    def of_views(cls, schema: Sequence[Column]) -> "Names":
        columns = defaultdict(list)
        for column in schema:
            columns[column.view].append(column.column)
        return cls(dict(columns))

    def with_all(self, db: Database) -> "Names":
        functions, models = ([row["name"] for row in db.rows(query)] for query in (_FUNCTIONS, _MODELS))
        return Names(
            self.columns,
            [f"{name}(" for name in (*FUNCTIONS, *functions)],
            [name for name in models if visible(name) == name],
        )


def completions(query: str, position: int, names: Names) -> tuple[str, list[str]]:
    """Return the partial word before `position` in a SQL `query`, and its completions, likeliest first."""
    before = code_of(query[:position] + "\0")
    # If the NUL that marks the cursor was blanked, the cursor is in a comment. A quote left over opens a string.
    if not before.endswith("\0") or re.match(r"\w", query[position:]):
        return "", []
    if "'" in before:
        start = before.index("'")
        return _models(before[:start], query[start + 1 : position], query[position:], names.models)
    word = re.split(r"\W", before[:-1])[-1]
    found = _candidates(before[: -len(word) - 1], word, code_of(query).lower(), names)
    matching = [name for name in dict.fromkeys(found) if name.lower().startswith(word.lower())]
    return word, [name for name in matching if len(name) > len(word)][:_MOST_OFFERS]


def _candidates(lead: str, word: str, code: str, names: Names) -> Sequence[str]:
    if re.search(r"(?i)\b(from|join)\s+$", lead):
        return list(names.columns)
    if qualifier := re.search(r"\b([^\W\d]\w*)\.$", lead):
        own = _columns_of(qualifier[1].lower(), code, names.columns)
        return own or [name for columns in names.columns.values() for name in columns]
    if word and word.lower() not in _WHOLE_WORDS:
        return [*_names_in_reach(word, code, names.columns), *(names.functions if len(word) > 1 else ())]
    return []


def _models(lead: str, typed: str, rest: str, models: Sequence[str]) -> tuple[str, list[str]]:
    if not _TAKES_MODEL.search(lead):
        return "", []
    found = [model for model in models if typed.lower() in model.lower()]
    found.sort(key=lambda model: not model.startswith(typed))
    return typed, [model.replace("'", "''") + ("'" if rest[:1] != "'" else "") for model in found[:_MOST_OFFERS]]


def _columns_of(qualifier: str, code: str, columns: Mapping[str, Sequence[str]]) -> Sequence[str]:
    aliased = re.findall(rf"(?:from|join|,)\s+(\w+)(?:\([^)]*\))?\s+(?:as\s+)?{qualifier}\b", code)
    return next((columns[view] for view in (*aliased, qualifier) if view in columns), ())


def _names_in_reach(word: str, code: str, columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Return SQL keywords and the columns of the views that the query `code` reads (all views, if it names none)."""
    read = [view for view in re.findall(r"\b(?:from|join)\s+(\w+)", code) if view in columns]
    own = [name for view in read or columns for name in columns[view]]
    keywords = [keyword if word.isupper() else keyword.lower() for keyword in _KEYWORDS]
    return [*keywords, *own] if word.isupper() or not read else [*own, *keywords]
