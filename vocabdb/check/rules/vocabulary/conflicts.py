"""The ids to which two files of one model, such as tokenizer.json and tokenizer.model, give different tokens."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.check.context import NOT_FILES
from vocabdb_ingest import ORDINARY_KINDS, Declaration, Tokenizer, drop_ids

# Converters turn a reserved or control piece into a normal token, so only its name, such as `<x_1>`, still shows it.
_SPARE_NAME = re.compile(r"[<\[].{2,}[>\]]")
_PLACEHOLDER = re.compile(r"[<\[].*(unused|reserved|placeholder).*[>\]]", re.IGNORECASE)
# Files of these versions leave the names of their control tokens to Mistral's code.
_UNNAMED_TEKKEN = ("v1", "v2", "v3", "v7")


@dataclass(frozen=True)
class Conflict:
    """A token id on which two files of one model disagree."""

    id: int
    first: str | None  # each file's token at this id
    second: str | None
    moved: tuple[str, int, int] | None  # a token that both have, with its id in each
    is_spare: bool  # the id holds a reserved or control token, so another name for it is only a warning

    @property
    def is_error(self) -> bool:
        return self.moved is not None or not self.is_spare


def _is_spare(row: dict[str, Any], suffix: str = "") -> bool:
    kind = row[f"kind{suffix}"]
    text = row[f"text{suffix}"] or ""
    return kind not in ORDINARY_KINDS or _SPARE_NAME.fullmatch(text) is not None


def assumed_ids(tokenizer: Tokenizer) -> set[int]:
    """Return the ids of the tokens that the vocabulary file does not state, and that vocabdb has filled in.

    They are a guess at what the model's tokenizer class supplies, so they must not count as a fault of the file.
    """
    if tokenizer.format == "tekken" and tokenizer.settings.native["version"] in _UNNAMED_TEKKEN:
        return {token.id for token in tokenizer.layer if token.id > 2}
    if tokenizer.format == "sentencepiece":
        return {token.id for token in tokenizer.layer if token.score is None}
    return {token.id for token in tokenizer.layer if token.declared_in in NOT_FILES}


def _stated_tokens(tokenizer: Tokenizer, other: Tokenizer) -> pa.Table:
    """Return the table of the tokens in `tokenizer`'s file that need comparing with those of `other`.

    Tokens that vocabdb only assumes are left out. If the ordinary tokens of both have the same ids and bytes, only the
    ids of special and added tokens remain.
    """
    tokens = tokenizer.used_tokens
    if tokenizer.vocabulary.summary.bytes_hash == other.vocabulary.summary.bytes_hash:
        layer_ids = [token.id for token in (*tokenizer.layer, *other.layer)]
        tokens = tokens.filter(np.isin(tokens["id"].to_numpy(), layer_ids))
    tokens = drop_ids(tokens, assumed_ids(tokenizer))
    names = pc.coalesce(tokens["text"], tokens["token"]) if tokenizer.scheme.raw else tokens["token"]
    return tokens.select(["id", "bytes", "text", "kind"]).append_column("name", names)


def between_vocabularies(first: Tokenizer, second: Tokenizer) -> list[Conflict]:
    left, right = _stated_tokens(first, second), _stated_tokens(second, first)
    in_right, in_left = (np.isin(a["id"].to_numpy(), b["id"].to_numpy()) for a, b in ((left, right), (right, left)))
    rows = _differing_rows(left.filter(in_right), right.filter(in_left))
    if "vocab.txt" in (first.format, second.format):  # its readers disagree on white space at a line's end
        rows = [row for row in rows if row["name"].rstrip() != row["name_2"].rstrip()]
    in_first = first.ids_of(row["name_2"] for row in rows)
    in_second = second.ids_of(row["name"] for row in rows)
    conflicts = []
    for row in rows:
        a, b = row["name"], row["name_2"]
        moved = (b, in_first[b], row["id"]) if b in in_first else None
        moved = moved or ((a, row["id"], in_second[a]) if a in in_second else None)
        is_spare = (_is_spare(row) and _is_spare(row, "_2")) or any(map(_PLACEHOLDER.fullmatch, (a, b)))
        conflicts.append(Conflict(row["id"], a, b, moved, is_spare))
    return conflicts + _on_unshared_ids(left.filter(~in_right), right.filter(~in_left))


def _differing_rows(left: pa.Table, right: pa.Table) -> list[dict[str, Any]]:
    """Return the rows of two token tables that differ in both bytes and name, each pair merged into one dict.

    The tables must have the same ids in the same order. The keys that come from `right` end in `_2`.
    """
    differs = pc.and_(*(pc.not_equal(left[name], right[name]) for name in ("bytes", "name")))
    pairs = zip(left.filter(differs).to_pylist(), right.filter(differs).to_pylist(), strict=True)
    return [first | {f"{name}_2": value for name, value in second.items()} for first, second in pairs]


def _on_unshared_ids(left: pa.Table, right: pa.Table) -> list[Conflict]:
    """Return a conflict for each token that two files both have, each on an id which the other file leaves empty.

    `left` and `right` hold only the rows whose ids the other file lacks.
    """
    other_ids = dict(zip(right["name"].to_pylist(), right["id"].to_pylist(), strict=True))
    rows = left.filter(pc.is_in(left["name"], right["name"])).to_pylist()
    return [Conflict(r["id"], r["name"], None, (r["name"], r["id"], other_ids[r["name"]]), False) for r in rows]


def against_declarations(own: Tokenizer, declarations: list[Declaration]) -> list[Conflict]:
    # Where both files declare the same id, the fault is the loader's: `added-token-renumbered`.
    agreed = {(token.token, token.declared_id) for token in own.added_tokens}
    declarations = [d for d in declarations if (d.content, d.id or 0) not in agreed]
    assumed = assumed_ids(own)
    rows = own.rows_at(declaration.id or 0 for declaration in declarations)
    ids = {name: i for name, i in own.ids_of(d.content for d in declarations).items() if i not in assumed}
    conflicts = []
    for declaration in declarations:
        token_id = declaration.id or 0
        row = None if token_id in assumed else rows.get(token_id)
        if conflict := _conflict_with(declaration, row, ids.get(declaration.content), own):
            conflicts.append(conflict)
    return conflicts


def between_declarations(first: list[Declaration], second: list[Declaration]) -> list[Conflict]:
    names = {d.id: d.content for d in first}
    ids = {d.content: d.id or 0 for d in first}
    conflicts = []
    for declaration in second:
        token_id = declaration.id or 0
        content = declaration.content
        moved = (content, ids[content], token_id) if content in ids else None
        if names.get(token_id) != content and (moved or token_id in names):
            conflicts.append(Conflict(token_id, names.get(token_id), content, moved, False))
    return conflicts


def _conflict_with(
    declaration: Declaration, row: dict[str, Any] | None, own_id: int | None, own: Tokenizer
) -> Conflict | None:
    """Compare `declaration` with `own`, which has `row` at that id and the declared token at `own_id`."""
    token_id = declaration.id or 0
    moved = None if own_id is None else (declaration.content, own_id, token_id)
    if row is None:
        return Conflict(token_id, None, declaration.content, moved, False) if moved else None
    name = row["text"] if own.scheme.raw and row["text"] else row["token"]
    if name == declaration.content:
        return None
    # With tokenizer.json, the loader does not rename the token at this id: it appends the new one elsewhere.
    is_renamed = _is_spare(row) and own.format != "tokenizer.json"
    return Conflict(token_id, name or None, declaration.content, moved, is_renamed)
