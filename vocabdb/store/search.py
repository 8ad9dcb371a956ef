"""Builds the SQL that searches for tokens. Values are inlined, so that a query can be shown, copied and run again."""

import re
from typing import Literal, NamedTuple, get_args

from vocabdb.errors import UsageError
from vocabdb.text import unspelled

Mode = Literal["exact", "substring", "regex", "hex"]
MODES: tuple[Mode, ...] = get_args(Mode)
# The rows of the view `releases` without what changed, which takes a while to count. Those of a wheel are kept
# apart from the Hub's, so that each row is compared with the one above it. The longest families come first.
STORED_RELEASES = """SELECT family, release, month, model, previous, previous_model, algorithm, vocab_size
FROM _releases ORDER BY count(*) OVER (PARTITION BY family) DESC, family, source IN ('package', 'archive'), position"""
_BY_FAMILY = """SELECT bytes, count(DISTINCT family) AS families,
  list_sort(list({{rank: rank, family: base, id: id, models: holders, members: models}})) AS ids
FROM (
  SELECT bytes, family, id, sum(models)::BIGINT AS holders
  FROM ({hits})
  GROUP BY ALL
) JOIN (SELECT *, row_number() OVER (ORDER BY downloads DESC, models DESC, base) AS rank FROM families) USING (family)
GROUP BY bytes"""
_INDEXED_HITS = """SELECT bytes, bytes_hash AS family, id, 1 AS models
    FROM ({found})
    JOIN models USING (model) JOIN vocabularies USING (vocab_hash)"""
_SCANNED_HITS = """SELECT bytes, family, id, models FROM _family_tokens
    WHERE {condition}"""


def sql_string(text: str) -> str:
    """Return `text` quoted as a SQL string expression, even if it holds quotes or NUL characters."""
    literal = "'" + text.replace("'", "''") + "'"
    return "(" + literal.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else literal


def parse_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(re.sub(r"0[xX]|\\x|[<>,]", " ", text))
    except ValueError:
        raise UsageError(f"{text!r} is not hex; write two digits a byte, as in `e2 96 81`") from None


def token_condition(text: str, mode: Mode) -> str:
    """Return the SQL condition under which a token's `bytes` or `text` column matches the search `text` in `mode`."""
    if mode not in MODES:
        raise UsageError(f"there is no search mode {mode!r}; use one of {', '.join(MODES)}")
    if mode == "regex":
        return f"regexp_matches(text, {sql_string(text)})"
    if mode == "substring":
        # Partial UTF-8 has no text, and in hex only an even offset is a byte boundary.
        in_bytes = f"regexp_matches(hex(bytes), '^(..)*{_wanted(text, mode).hex().upper()}')"
        return f"CASE WHEN text IS NULL THEN {in_bytes} ELSE contains(text, {sql_string(text)}) END"
    return f"bytes = from_hex('{_wanted(text, mode).hex()}')"


def find_query(text: str, mode: Mode, model: str | None = None) -> str:
    """Return the SQL that finds the tokens matching `text` in every stored model, or only in `model`.

    Exact and hex searches use the index of tokens by their bytes.
    """
    source = "tokens"
    conditions = [token_condition(text, mode)]
    if mode in ("exact", "hex"):
        source = f"find_bytes(from_hex('{_wanted(text, mode).hex()}'))"
        conditions = ["true"]
    conditions += [] if model is None else [f"model = {sql_string(model)}"]
    columns = "model, id, token, bytes, text, kind"
    return f"SELECT {columns} FROM {source} WHERE {' AND '.join(conditions)} ORDER BY model, id"


class FamiliesQuery(NamedTuple):
    """A search in all models: its SQL, the ORDER BY that puts the closest match first, and SQL that counts its rows."""

    select: str
    order: str
    counting: str


def families_query(text: str, mode: Mode) -> FamiliesQuery:
    """Return the search for the tokens that match `text` in all models, which reads each vocabulary at most once.

    It has a row for each byte string. `ids` has each id that a family gives the token, with the family's base, and how
    many `models` of its `members` do so. A spelling such as `Ġthe` also finds its text.
    """
    texts = _readings(text) if mode in ("exact", "substring") else [text]
    order = "families DESC, octet_length(bytes), bytes"
    if mode in ("exact", "hex"):
        found = " UNION ALL ".join(f"FROM find_bytes(from_hex('{_wanted(each, mode).hex()}'))" for each in texts)
        hits = _INDEXED_HITS.format(found=found)
    else:
        hits = _SCANNED_HITS.format(condition="\n    OR ".join(token_condition(each, mode) for each in texts))
    if mode == "substring":
        whole = (f"from_hex('{_wanted(space + each, mode).hex()}')" for each in texts for space in ("", " "))
        order = f"bytes NOT IN ({', '.join(whole)}), {order}"
    return FamiliesQuery(_BY_FAMILY.format(hits=hits), order, f"SELECT count(DISTINCT bytes) AS total FROM ({hits})")


def _readings(text: str) -> list[str]:
    """Return `text`, and what it stands for if it is a spelling. A word with `č` is none, though that spells `\\r`."""
    meant = unspelled(text)
    if meant is None or not meant.replace("\n", "").isprintable():
        return [text]
    return [text, meant]


def _wanted(text: str, mode: Mode) -> bytes:
    return parse_hex(text) if mode == "hex" else text.encode(errors="surrogateescape")


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
