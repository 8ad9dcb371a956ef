"""The SQL queries behind the explorer's list of models, and the parser of its search box (`errors>0 author:meta`)."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal

from vocabdb import Database
from vocabdb.errors import UsageError
from vocabdb_tui.rows import QueryRows, literal, where

_NUMBERS = {name: name for name in ("errors", "warnings", "notes", "downloads")} | {
    "size": "vocab_size",
    "tokens": "vocab_size",
    "rows": "embedding_rows",
    "duplicates": "duplicate_groups",
    "missing": "missing_bytes",
    "harmful": "harmful_duplicates",
    "dropped": "dropped_bytes",
    "lost": "lost_characters",
}
_TEXTS = {name: name for name in ("author", "license", "format", "algorithm", "status", "source")} | {
    "licence": "license",
    "base": "base_model",
    "family": "family",
}
_TERM = re.compile(r"([a-z]+)(>=|<=|!=|[<>=:])(.*)")
_NUMBER = re.compile(r"([0-9]{1,15}(?:\.[0-9]*)?)([km]?)")
_SCALES = {"": 1, "k": 1000, "m": 1_000_000}


def conditions_for(search: str) -> list[str]:
    """Translate the search text of the model list, such as `llama errors>0`, into SQL conditions.

    A term that is still being typed, such as `errors>`, matches every model.
    """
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


_FACTS = (
    "vocab_size, harmful_duplicates, lost_characters, dropped_bytes,\n"
    "  duplicate_groups, missing_bytes, format, algorithm"
)
_COLUMNS = f"model, family, {_FACTS}, errors, warnings, notes, downloads, status"
# Real models come before the examples, and the members of a family follow its base.
_CATALOGUE_ORDER = (
    "source = 'example', family_downloads DESC, lower(split_part(family, '/', -1)), family, model <> family, model"
)
_WITH_VOCABULARY = "models LEFT JOIN vocabularies USING (vocab_hash)"
_WITH_FAMILY = f"""{_WITH_VOCABULARY}
LEFT JOIN (SELECT family AS bytes_hash, base AS family, downloads AS family_downloads FROM families)
  USING (bytes_hash)"""
_SUMS = ", ".join(f"sum({name}) OVER members AS {name}" for name in ("errors", "warnings", "notes", "downloads"))


def short_name(model: str) -> str:
    """Return a model's name without its owner or its folder."""
    return model.rpartition("/")[2]


def short_names(models: Collection[str]) -> dict[str, str]:
    """Return the short name of each of `models`, or its whole name where two would be alike."""
    uses = Counter(map(short_name, models))
    return {model: short_name(model) if uses[short_name(model)] == 1 else model for model in models}


def model_rows(db: Database, search: str, bytes_hash: str | None = None) -> QueryRows:
    """Return the rows of the model list that match `search`: of all models, or only of the family `bytes_hash`."""
    conditions = [f"bytes_hash = {literal(bytes_hash)}"] if bytes_hash else []
    select = f"SELECT {_COLUMNS}\nFROM {_WITH_FAMILY}{where([*conditions, *conditions_for(search)])}"
    return QueryRows(db, select, _CATALOGUE_ORDER)


def folded_rows(db: Database, search: str) -> QueryRows:
    """Return the rows of the model list, collapsed to one row for each family.

    A row is that of the family's base or, if the search leaves that out, of its most downloaded member. Its findings
    and downloads are summed over the members.
    """
    select = (
        f"SELECT model, family, {_FACTS}, bytes_hash, count(*) OVER members AS sharing,\n  {_SUMS}\n"
        f"FROM {_WITH_FAMILY}{where(conditions_for(search))}\n"
        "WINDOW members AS (PARTITION BY bytes_hash)\n"
        "QUALIFY row_number() OVER (PARTITION BY bytes_hash ORDER BY model <> family, models.downloads DESC, model) = 1"
    )
    return QueryRows(db, select, "sharing DESC, model")


def starting_models(db: Database, beside: Sequence[str], count: int, needs_template: bool = False) -> list[str]:
    """Pick up to `count` stored models for a default comparison, with vocabularies unlike each other's and `beside`'s.

    Models that are up to date, have no error and have a chat template come first. Among those, models with no warning
    come first, and then the most downloaded.
    """
    query = f"""WITH ranked AS (
            SELECT model, bytes_hash, vocab_size, chats,
                (status <> 'current', errors > 0, NOT chats, source = 'example', warnings > 0, -coalesce(downloads, 0))
                    AS rank
            FROM (SELECT *, model IN (SELECT model FROM chat_templates) AS chats FROM {_WITH_VOCABULARY})
        )
        SELECT arg_min(model, (rank, vocab_size, length(model), model)) AS model FROM ranked
        WHERE (chats OR NOT $needs_template) AND bytes_hash NOT IN (
            SELECT bytes_hash FROM ranked WHERE model IN $beside AND (chats OR NOT $needs_template)
        ) GROUP BY bytes_hash ORDER BY min(rank), max(vocab_size) DESC, 1 LIMIT $count"""
    params = {"beside": [*beside, ""], "count": count, "needs_template": needs_template}
    return [row["model"] for row in db.rows(query, params)] if count > 0 else []


def with_templates(db: Database, models: Sequence[str]) -> set[str]:
    return {row["model"] for row in db.rows("SELECT model FROM chat_templates WHERE model IN ?", [[*models, ""]])}
