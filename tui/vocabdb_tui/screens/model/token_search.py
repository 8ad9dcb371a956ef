"""The SQL conditions for the search box and the filters of the model screen's tokens tab."""

import itertools
import re
from collections.abc import Iterable

from vocabdb.errors import UsageError
from vocabdb.store.search import Mode, token_condition
from vocabdb.text import unspelled
from vocabdb_tui.rows import literal

MODES = {
    "part": "part of a token's text or spelling",
    "whole": "a whole token; a leading space counts",
    "regex": r"a regular expression, such as ^ \d+$",
    "hex": "a token's bytes, such as e2 96 81",
    "id": "ids, such as 108 or 1, 100-120",
}
FILTERS = {
    "all": "all",
    "duplicates": "duplicates",
    "special": "special",
    "added": "added",
    "partial": "partial UTF-8",
    "unreachable": "unreachable",
}
API_MODES: dict[str, Mode] = {"part": "substring", "whole": "exact", "regex": "regex", "hex": "hex"}
_RUNS_SPELLED_OUT = 8


def search_condition(text: str, mode: str) -> str:
    if mode == "id":
        return _typed_ids(text)
    by_bytes = token_condition(text, API_MODES[mode])
    is_plain = mode == "part" and text.isascii() and text.isalpha()  # every scheme spells these as they are
    return by_bytes if mode == "hex" or is_plain else f"({by_bytes}\n    OR {_spelled(text, mode)})"


def _spelled(text: str, mode: str) -> str:
    """Return the SQL condition that matches `text` against tokens as their file spells them, such as `Ġthe`.

    A rank file (tiktoken) spells tokens in base64, which is not shown. There the condition matches the bytes that
    `text` stands for.
    """
    tests = {"part": "contains(token, {})", "whole": "token = {}", "regex": "regexp_matches(token, {})"}
    is_as_shown = "token <> base64(bytes)"
    condition = f"CASE WHEN {tests[mode].format(literal(text))} THEN {is_as_shown} ELSE false END"
    if mode == "regex" or "▁" in text or (meant := unspelled(text)) is None:
        return condition
    value = meant.encode(errors="surrogateescape").hex().upper()
    pattern = f"^{value}$" if mode == "whole" else f"^(..)*{value}"
    return f"{condition} OR NOT {is_as_shown} AND regexp_matches(hex(bytes), '{pattern}')"


def _typed_ids(text: str) -> str:
    """Return the SQL condition for typed token ids, such as `1, 100-120`. The range `100-` has no upper bound."""
    terms = []
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,10})(-([0-9]{1,10})?)?", part)
        if match is None:
            raise UsageError(f"{part} is no id; write 108, or 1, 100-120")
        first, dash, last = match.groups()
        terms.append(f"id BETWEEN {first} AND {last}" if last else f"id {'>=' if dash else '='} {first}")
    return f"({' OR '.join(terms) or 'true'})"


def filter_condition(name: str, is_own: str) -> str:
    """Return the SQL condition for the token filter `name`, such as "added". `is_own` is `model = '...'`.

    The "unreachable" filter is not handled here, since no view can answer it.
    """
    return {
        "duplicates": f"id IN (SELECT unnest(ids) FROM duplicates WHERE {is_own})",
        "special": "kind IN ('special', 'unknown')",
        "added": f"(kind = 'added' OR id IN (SELECT id FROM added_tokens WHERE {is_own}))",
        "partial": "text IS NULL",
    }[name]


def among(ids: Iterable[int | None]) -> str:
    """Return a SQL condition that matches the token `ids`. A few long runs become BETWEEN ranges, to stay readable."""
    ordered = sorted({int(token_id) for token_id in ids if token_id is not None})
    groups = itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    runs = [[token_id for _, token_id in group] for _, group in groups]
    if len(runs) <= _RUNS_SPELLED_OUT < len(ordered):
        return "(" + " OR ".join(f"id BETWEEN {run[0]} AND {run[-1]}" for run in runs) + ")"
    return f"id IN ({', '.join(map(str, ordered)) or 'NULL'})"
