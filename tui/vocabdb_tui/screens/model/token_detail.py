"""The detail pane of one token: its bytes, code points, duplicates and merges, and the other models that have it."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby

from textual.content import Content

from vocabdb import Database
from vocabdb.text import cell_text, counted, quoted, spelling_of, visible
from vocabdb_tui.rows import LONGEST_TOKEN, Row, stored_target
from vocabdb_tui.text import HEADING, MUTED, condensed, labelled, lines, steady, styled

_LABEL_WIDTH = 9
_CHARACTERS_NAMED = 24
_BYTES_SHOWN = 96
_LINE_WIDTH = 20
_MODELS_SHOWN = 8
_CONTROL_NAMES = {
    "\0": "NULL",
    "\b": "BACKSPACE",
    "\t": "TAB",
    "\n": "LINE FEED",
    "\r": "CARRIAGE RETURN",
    "\x1b": "ESCAPE",
    "\x7f": "DELETE",
}


def own_detail(token: Row) -> Content:
    """Draw the details of a token that need no query, and so can be shown at once: id, spelling, bytes, code points."""
    value = token["bytes"]
    facts = {
        "id": f"{token['id']}, {token['kind']}",
        "script": token["script"] or "partial UTF-8",
        "spelling": _shortened(steady(spelling_of(token["token"], value)[:LONGEST_TOKEN])),
        "bytes": value[:_BYTES_SHOWN].hex(" ") + (" …" if len(value) > _BYTES_SHOWN else ""),
        "score": cell_text(token["score"]),
    }
    rows = (labelled(label, text, _LABEL_WIDTH) for label, text in facts.items() if text)
    return lines(
        [styled(_shortened(quoted(value, LONGEST_TOKEN)), "bold"), *rows, _heading("Code points"), *code_points(value)]
    )


def _shortened(text: str) -> str:
    """Count the runs in a `text` that is too long for a line of the pane, and cut it if it is still very long."""
    short = condensed(text) if len(text) > _LINE_WIDTH else text
    return short[:_BYTES_SHOWN] + ("…" if len(short) > _BYTES_SHOWN else "")


def full_detail(db: Database, model: str, token: Row) -> Content:
    holders = f"find_bytes(from_hex('{token['bytes'].hex()}'))"
    parts = [*_twins(db, model, token, holders), *_merges(db, model, token), *_others(db, model, holders)]
    return lines([own_detail(token), *parts])


def _heading(title: str) -> Content:
    return styled(f"\n{title}", HEADING)


def code_points(value: bytes) -> Iterator[Content]:
    """Name each character of `value`. A run of one character has one line, with its length."""
    runs = [(character, len([*run])) for character, run in groupby(value.decode(errors="surrogateescape"))]
    for character, length in runs[:_CHARACTERS_NAMED]:
        times = f" ×{length:,}" if length > 1 else ""
        if "\udc80" <= character <= "\udcff":
            yield labelled(visible(character), f"part of a character{times}", 7, "italic")
        else:
            yield labelled(f"{code_point(character)} ", name_of(character) + times, 7)
    if rest := sum(length for _, length in runs[_CHARACTERS_NAMED:]):
        yield styled(f"and {rest:,} more", MUTED)


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def name_of(character: str) -> str:
    return unicodedata.name(character, "") or _CONTROL_NAMES.get(character, "(no name)")


def _twins(db: Database, model: str, token: Row, holders: str) -> Iterator[Content]:
    query = f"SELECT id, token, kind FROM {holders} WHERE model = ? AND id <> ? ORDER BY id"
    if twins := db.rows(query, [model, token["id"]]):
        yield _heading("Twins, with the same bytes")
        for twin in twins:
            spelling = steady(spelling_of(twin["token"], token["bytes"]))
            yield styled(f"{twin['id']} {spelling} ") + styled(f"({twin['kind']})", MUTED)


def _merges(db: Database, model: str, token: Row) -> Iterator[Content]:
    tree = db.merge_tree(stored_target(db, model), token["id"])
    yield _heading("Merge tree")
    if tree.note:
        yield styled(tree.note, MUTED)
    for branch, piece, rank in tree.lines:
        yield styled(branch, MUTED) + styled(steady(piece)) + styled(f" {rank}", MUTED)


def _others(db: Database, model: str, holders: str) -> Iterator[Content]:
    others = db.rows(
        f"""SELECT model, list(id ORDER BY id) AS ids, count(*) OVER () AS total FROM {holders}
        WHERE model <> ? GROUP BY model ORDER BY model LIMIT {_MODELS_SHOWN}""",
        [model],
    )
    total = others[0]["total"] if others else 0
    yield _heading(f"In {counted(total, 'other model')}" if others else "In no other model")
    for row in others:
        yield styled(f"{row['model']} ") + styled(", ".join(map(str, row["ids"])), MUTED)
    if total > len(others):
        yield styled("Enter lists them all.", MUTED)
