"""From what is typed over the list of models to SQL."""

import re
from decimal import Decimal

from vocabdb.errors import UsageError
from vocabdb_tui.rows import literal

_NUMBERS = {name: name for name in ("errors", "warnings", "notes", "downloads")} | {
    "size": "vocab_size",
    "tokens": "vocab_size",
    "rows": "embedding_rows",
}
_TEXTS = {name: name for name in ("author", "license", "format", "algorithm", "status", "source")} | {
    "licence": "license",
    "base": "base_model",
}
_TERM = re.compile(r"([a-z]+)(>=|<=|!=|[<>=:])(.*)")
_NUMBER = re.compile(r"([0-9]{1,15}(?:\.[0-9]*)?)([km]?)")
_SCALES = {"": 1, "k": 1000, "m": 1_000_000}


def conditions_for(search: str) -> list[str]:
    """A term that is still being typed, such as `errors>`, holds for every model."""
    joined = re.sub(r"\s*(>=|<=|!=|[<>=])\s*", r"\1", search.lower())
    return [condition for word in joined.split() if (condition := _condition(word))]


def _condition(word: str) -> str | None:
    term = _TERM.fullmatch(word)
    name, operator, value = term.groups() if term else ("", "", "")
    if name in _NUMBERS:
        return f"{_NUMBERS[name]} {operator.replace(':', '=')} {_number(name, value)}" if value else None
    if name in (*_TEXTS, "rule") and operator in (":", "=", "!="):
        return _text_condition(name, operator, literal(value)) if value else None
    if operator not in ("", ":", "="):  # a name may hold a colon, as `llama3:8b` does
        raise UsageError(f"{name} is no number to compare; use {', '.join(_NUMBERS)}")
    return f"(contains(lower(model), {literal(word)}) OR {literal(word)} IN (format, lower(algorithm)))"


def _text_condition(name: str, operator: str, value: str) -> str:
    column = "rule" if name == "rule" else f"lower(coalesce({_TEXTS[name]}, ''))"
    test = f"contains({column}, {value})" if operator == ":" else f"{column} = {value}"
    test = f"model IN (SELECT model FROM findings WHERE {test})" if name == "rule" else test
    return f"NOT {test}" if operator == "!=" else test


def _number(name: str, value: str) -> int:
    found = _NUMBER.fullmatch(re.sub("[,_]", "", value))
    if found is None:
        raise UsageError(f"{value} is no number; write {name}>0, {name}<=32000 or {name}>1.5k")
    return int(Decimal(found[1]) * _SCALES[found[2]])
