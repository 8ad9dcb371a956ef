"""The query behind the list of models."""

from collections.abc import Sequence

from vocabdb import Database
from vocabdb_tui.model_filter import conditions_for
from vocabdb_tui.rows import QueryRows, literal, where

_COLUMNS = "model, format, algorithm, vocab_size, errors, warnings, notes, downloads"
_WITH_VOCABULARY = "models LEFT JOIN vocabularies USING (vocab_hash)"
_SUMS = ", ".join(f"sum({name}) OVER family AS {name}" for name in ("errors", "warnings", "notes", "downloads"))


def model_rows(db: Database, search: str) -> QueryRows:
    return QueryRows(db, f"SELECT {_COLUMNS}\nFROM models{where(conditions_for(search))}", "model")


def folded_rows(db: Database, search: str) -> QueryRows:
    """One model for each vocabulary: the most downloaded, else that with the shortest name. The counts are of all."""
    select = (
        f"SELECT model, format, algorithm, vocab_size, bytes_hash, count(*) OVER family AS sharing,\n  {_SUMS}\n"
        f"FROM {_WITH_VOCABULARY}{where(conditions_for(search))}\n"
        "WINDOW family AS (PARTITION BY bytes_hash)\n"
        "QUALIFY row_number() OVER (PARTITION BY bytes_hash ORDER BY models.downloads DESC, length(model), model) = 1"
    )
    return QueryRows(db, select, "sharing DESC, model")


def family_rows(db: Database, search: str, bytes_hash: str) -> QueryRows:
    conditions = [f"bytes_hash = {literal(bytes_hash)}", *conditions_for(search)]
    return QueryRows(db, f"SELECT {_COLUMNS}\nFROM {_WITH_VOCABULARY}{where(conditions)}", "model")


def commonest(db: Database, beside: Sequence[str], count: int) -> list[str]:
    """One model each of the largest families that those `beside` are not in."""
    query = """SELECT base FROM families WHERE family NOT IN (SELECT family FROM family_members WHERE model IN ?)
        ORDER BY downloads DESC, models DESC, base LIMIT ?"""
    return [row["base"] for row in db.rows(query, [[*beside, ""], count])] if count > 0 else []
