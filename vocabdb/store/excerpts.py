"""Queries that fetch, for many stored models at once, only the tokens and merges that lie within a short text."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.store.reader import Reader
from vocabdb.store.search import sql_string
from vocabdb_ingest import TOKEN_SCHEMA, LayerToken

_RECIPES = """SELECT model, tokenizer_hash, recipe FROM _latest JOIN _stored_handlings USING (bundle_hash)
    WHERE recipe IS NOT NULL AND model IN (SELECT unnest(?))"""
_TOKENS = f"""SELECT vocab_hash, {", ".join(TOKEN_SCHEMA.names)} FROM _vocab_tokens
    WHERE vocab_hash IN ({{keys}}) AND ({{condition}})"""
_SPELLED = """kind = 'byte' OR starts_with(token, '<0x') OR id IN (SELECT unnest($ids::INTEGER[]))
    OR left(token, $length) IN (SELECT unnest(string_split($starts, chr(1114111))))"""
_RAW = """id IN (SELECT unnest($ids::INTEGER[])) OR octet_length(bytes) = 1
    OR bytes[1:$length] IN (SELECT from_hex(unnest(string_split($starts, ' '))))"""
_MERGES = """SELECT merges_hash, rank, left_token, right_token FROM _stored_merges WHERE merges_hash IN ({keys})
    AND left(left_token || right_token, $length) IN (SELECT unnest(string_split($starts, chr(1114111))))"""
SEPARATOR = chr(1114111)  # joins the parameters, since DuckDB takes a long list slowly; a text must not hold it


def recipes_of(reader: Reader, models: Sequence[str]) -> list[dict[str, Any]]:
    """Return the `model`, `tokenizer_hash` and `recipe` of each of `models` that has a recipe."""
    return reader.dicts(_RECIPES, [[*models]])


def layers_of(reader: Reader, keys: Collection[str]) -> dict[str, list[LayerToken]]:
    """Return the added and special tokens of the tokenizers with the hashes `keys`, without a GGUF's filler."""
    query = f"FROM _stored_layers WHERE tokenizer_hash IN ({_listed(keys)}) AND NOT is_filler"
    layers = defaultdict(list)
    for row in reader.dicts(query):
        layers[row["tokenizer_hash"]].append(msgspec.convert(row, LayerToken))
    return layers


def charsmaps_of(reader: Reader, keys: Collection[str]) -> dict[str, bytes]:
    rows = reader.dicts(f"FROM _stored_charsmaps WHERE charsmap_hash IN ({_listed(keys)})") if keys else []
    return {row["charsmap_hash"]: row["content"] for row in rows}


def tokens_starting(
    reader: Reader, keys: Collection[str], starts: Collection[str], length: int, ids: Collection[int], is_raw: bool
) -> dict[str, pa.Table]:
    """Return, for each vocabulary in `keys`, the tokens whose first `length` characters are among `starts`.

    Single bytes and the tokens at `ids` come too. With `is_raw`, each character of `starts` stands for a byte.
    """
    if not keys:
        return {}
    joined = " ".join(each.encode("latin-1").hex() for each in starts) if is_raw else SEPARATOR.join(starts)
    query = _TOKENS.format(keys=_listed(keys), condition=_RAW if is_raw else _SPELLED)
    rows = reader.arrow(query, {"starts": joined, "length": length, "ids": [*ids]})
    return _by_key(rows.sort_by("id"), keys)


def merges_starting(reader: Reader, keys: Collection[str], starts: Collection[str], length: int) -> dict[str, pa.Table]:
    """Return, for each merge list in `keys`, the merges whose results begin with one of `starts`, in rank order."""
    if not keys:
        return {}
    rows = reader.arrow(_MERGES.format(keys=_listed(keys)), {"starts": SEPARATOR.join(starts), "length": length})
    return _by_key(rows.sort_by("rank").drop_columns("rank"), keys)


def _by_key(rows: pa.Table, keys: Collection[str]) -> dict[str, pa.Table]:
    """Split `rows` by the key in their first column."""
    rest = rows.remove_column(0)
    return {key: rest.filter(pc.equal(rows[0], key)).combine_chunks() for key in keys}


def _listed(keys: Collection[str]) -> str:
    return ", ".join(map(sql_string, keys)) or "NULL"
