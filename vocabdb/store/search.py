"""Builds the SQL that searches for tokens. Values are inlined, so that a query can be shown, copied and run again."""

import re
from typing import Literal, get_args

from vocabdb.errors import UsageError

Mode = Literal["exact", "substring", "regex", "hex"]
MODES: tuple[Mode, ...] = get_args(Mode)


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


def _wanted(text: str, mode: Mode) -> bytes:
    return parse_hex(text) if mode == "hex" else text.encode(errors="surrogateescape")


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
