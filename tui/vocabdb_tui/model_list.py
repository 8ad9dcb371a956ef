"""The query behind the list of models."""

from vocabdb import Database
from vocabdb_tui.rows import QueryRows, literal, where

_COLUMNS = "model, format, algorithm, vocab_size, errors, warnings, notes, downloads"
_WITH_VOCABULARY = "models LEFT JOIN vocabularies USING (vocab_hash)"
_RULE_PREFIX = "rule:"


def model_rows(db: Database, search: str) -> QueryRows:
    return QueryRows(db, f"SELECT {_COLUMNS}\nFROM models{where(_conditions(search))}", "model")


def folded_rows(db: Database, search: str) -> QueryRows:
    """One model for each vocabulary: the most downloaded, else that with the shortest name."""
    select = (
        f"SELECT {_COLUMNS},\n  bytes_hash, count(*) OVER (PARTITION BY bytes_hash) AS sharing\n"
        f"FROM {_WITH_VOCABULARY}{where(_conditions(search))}\n"
        "QUALIFY row_number() OVER (PARTITION BY bytes_hash "
        "ORDER BY downloads DESC, length(model), model) = 1"
    )
    return QueryRows(db, select, "sharing DESC, model")


def family_rows(db: Database, search: str, bytes_hash: str) -> QueryRows:
    conditions = [f"bytes_hash = {literal(bytes_hash)}", *_conditions(search)]
    return QueryRows(db, f"SELECT {_COLUMNS}\nFROM {_WITH_VOCABULARY}{where(conditions)}", "model")


def _conditions(search: str) -> list[str]:
    return [_condition(word) for word in search.lower().split()]


def _condition(word: str) -> str:
    if word.startswith(_RULE_PREFIX):
        rule = literal(word.removeprefix(_RULE_PREFIX))
        return f"model IN (SELECT model FROM findings WHERE contains(rule, {rule}))"
    return f"(contains(lower(model), {literal(word)}) OR {literal(word)} IN (format, lower(algorithm)))"
