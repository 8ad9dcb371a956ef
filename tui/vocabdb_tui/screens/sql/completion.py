"""Completing the names of views and columns."""

import re
from collections.abc import Mapping, Sequence

from vocabdb_tui.screens.sql.results import code_of

_KEYWORDS = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "JOIN", "USING", "DISTINCT"),
    *("BETWEEN", "QUALIFY", "DESCRIBE"),
)
_WHOLE_WORDS = {"as", "on", "in", "is", "or", "by", "and", "not", "all", "asc", "desc", "end"}


def completions(query: str, position: int, columns: Mapping[str, Sequence[str]]) -> tuple[str, list[str]]:
    """The word before the cursor, and what it may become, likeliest first. `columns` are by view."""
    before = code_of(query[:position] + "\0")
    # A blanked marker lies in a comment, and a quote that is left over opens a string.
    if not before.endswith("\0") or "'" in before or re.match(r"\w", query[position:]):
        return "", []
    word = re.split(r"\W", before[:-1])[-1]
    lead, code = before[: -len(word) - 1], code_of(query).lower()
    if re.search(r"(?i)\b(from|join)\s+$", lead):
        names = list(columns)
    elif qualifier := re.search(r"(\w+)\.$", lead):
        names = list(_columns_of(qualifier[1].lower(), code, columns))
    elif word and word.lower() not in _WHOLE_WORDS:
        names = _names_in_reach(word, code, columns)
    else:
        names = []
    matching = [name for name in dict.fromkeys(names) if name.lower().startswith(word.lower())]
    return word, [name for name in matching if len(name) > len(word)]


def _columns_of(qualifier: str, code: str, columns: Mapping[str, Sequence[str]]) -> Sequence[str]:
    aliased = re.findall(rf"(?:from|join|,)\s+(\w+)(?:\([^)]*\))?\s+(?:as\s+)?{qualifier}\b", code)
    return next((columns[view] for view in (*aliased, qualifier) if view in columns), ())


def _names_in_reach(word: str, code: str, columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The columns of the views that the query reads; of all views, until it names one."""
    read = [view for view in re.findall(r"\b(?:from|join)\s+(\w+)", code) if view in columns]
    own = [name for view in read or columns for name in columns[view]]
    keywords = [keyword if word.isupper() else keyword.lower() for keyword in _KEYWORDS]
    return [*keywords, *own] if word.isupper() or not read else [*own, *keywords]
