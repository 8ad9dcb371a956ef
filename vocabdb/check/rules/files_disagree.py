"""Two files of one model give one id different tokens, or one token different ids.

Each loader trusts another file: transformers takes tokenizer.json, llama.cpp's converter and slow
tokenizers take tokenizer.model. The same prompt then reaches the model as different ids.

Healthy look-alike: families such as XLM-R, whose ids are offset from SentencePiece's. A spare or control
slot that one file merely renames is a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.check.context import EXAMPLES_KEPT, NOT_FILES, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.output.display import counted, listed, quoted
from vocabdb_ingest import ORDINARY_KINDS, Declaration, Tokenizer, drop_ids

ERROR_TEXTS = (
    "Duplicate token",
    "Vocab size mismatch",
    "replacing token",
    "Wrong index found for",
    "Non-consecutive added token",
)
# Converters turn a spare piece into a normal entry, so only its name still shows what it is.
_SPARE_NAME = re.compile(r"[<\[].{2,}[>\]]")
_PLACEHOLDER = re.compile(r"[<\[].*(unused|reserved|placeholder).*[>\]]", re.IGNORECASE)
# Files of these versions leave the names of their control tokens to Mistral's code.
_UNNAMED_TEKKEN = ("v1", "v2", "v3", "v7")
# These number something else: Marian's .spm files only cut text, and a fairseq dictionary may list BPE ids.
_UNRELATED = ({"vocab.json", "sentencepiece"}, {"fairseq"})


@dataclass(frozen=True)
class Conflict:
    id: int
    first: str | None  # each file's token at this id
    second: str | None
    moved: tuple[str, int, int] | None  # a token that both have, with its id in each
    is_spare: bool

    @property
    def is_error(self) -> bool:
        return self.moved is not None or not self.is_spare


def check(context: RuleContext) -> Iterator[Finding]:
    files = context.vocabulary_files()
    reported: set[int] = set()
    for (first_file, first), (second_file, second) in combinations(files, 2):
        formats = {first.format, second.format}
        is_comparable = not any(kind <= formats for kind in _UNRELATED)
        if is_comparable and (first_file.is_primary or files[0][1].format == "fairseq"):
            conflicts = _between_vocabularies(first, second)
            yield from _disagreement(first_file.name, second_file.name, conflicts, reported)
    by_file: dict[str, list[Declaration]] = {}
    for declaration in context.model_files.declarations:
        by_file.setdefault(declaration.file, []).append(declaration)
    for name, declarations in by_file.items():
        conflicts = _against_declarations(files[0][1], declarations)
        yield from _disagreement(files[0][0].name, name, conflicts, reported)
    for first_name, second_name in combinations(by_file, 2):
        conflicts = _between_declarations(by_file[first_name], by_file[second_name])
        yield from _disagreement(first_name, second_name, conflicts, reported)


def _is_spare(row: dict[str, Any], suffix: str = "") -> bool:
    kind, text = row[f"kind{suffix}"], row[f"text{suffix}"] or ""
    return kind not in ORDINARY_KINDS or _SPARE_NAME.fullmatch(text) is not None


def assumed_ids(tokenizer: Tokenizer) -> set[int]:
    """Ids whose tokens are our guess at what a class supplies, so that the file says nothing of them."""
    if tokenizer.format == "tekken" and tokenizer.settings.native["version"] in _UNNAMED_TEKKEN:
        return {token.id for token in tokenizer.layer if token.id > 2}
    if tokenizer.format == "sentencepiece":
        return {token.id for token in tokenizer.layer if token.score is None}
    return {token.id for token in tokenizer.layer if token.declared_in in NOT_FILES}


def _stated_tokens(tokenizer: Tokenizer) -> pa.Table:
    tokens = drop_ids(tokenizer.used_tokens, assumed_ids(tokenizer))
    names = pc.coalesce(tokens["text"], tokens["token"]) if tokenizer.scheme.raw else tokens["token"]
    return tokens.select(["id", "bytes", "text", "kind"]).append_column("name", names)


def _between_vocabularies(first: Tokenizer, second: Tokenizer) -> list[Conflict]:
    left, right = _stated_tokens(first), _stated_tokens(second)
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
    """The two have the same ids, in order. The right one's columns end in `_2`."""
    differs = pc.and_(*(pc.not_equal(left[name], right[name]) for name in ("bytes", "name")))
    pairs = zip(left.filter(differs).to_pylist(), right.filter(differs).to_pylist(), strict=True)
    return [first | {f"{name}_2": value for name, value in second.items()} for first, second in pairs]


def _on_unshared_ids(left: pa.Table, right: pa.Table) -> list[Conflict]:
    """Tokens that each file puts on an id which the other leaves empty."""
    other_ids = dict(zip(right["name"].to_pylist(), right["id"].to_pylist(), strict=True))
    rows = left.filter(pc.is_in(left["name"], right["name"])).to_pylist()
    return [Conflict(r["id"], r["name"], None, (r["name"], r["id"], other_ids[r["name"]]), False) for r in rows]


def _against_declarations(own: Tokenizer, declarations: list[Declaration]) -> list[Conflict]:
    assumed = assumed_ids(own)
    rows = own.rows_at(declaration.id or 0 for declaration in declarations)
    ids = {name: i for name, i in own.ids_of(d.content for d in declarations).items() if i not in assumed}
    # Where both files declare the same id, the fault is the loader's: `added-token-renumbered`.
    agreed = {(token.token, token.declared_id) for token in own.added_tokens}
    conflicts = []
    for declaration in declarations:
        token_id, content = declaration.id or 0, declaration.content
        row = None if token_id in assumed else rows.get(token_id)
        name = row and ((own.scheme.raw and row["text"]) or row["token"])
        if name == content or (content, token_id) in agreed or (row is None and content not in ids):
            continue
        moved = (content, ids[content], token_id) if content in ids else None
        # Over tokenizer.json the loader does not rename the slot: it appends the token elsewhere.
        is_renamed = row is not None and _is_spare(row) and own.format != "tokenizer.json"
        conflicts.append(Conflict(token_id, name or None, content, moved, is_renamed))
    return conflicts


def _between_declarations(first: list[Declaration], second: list[Declaration]) -> list[Conflict]:
    names, ids = {d.id: d.content for d in first}, {d.content: d.id or 0 for d in first}
    conflicts = []
    for declaration in second:
        token_id, content = declaration.id or 0, declaration.content
        moved = (content, ids[content], token_id) if content in ids else None
        if names.get(token_id) != content and (moved or token_id in names):
            conflicts.append(Conflict(token_id, names.get(token_id), content, moved, False))
    return conflicts


def _disagreement(first: str, second: str, conflicts: list[Conflict], reported: set[int]) -> Iterator[Finding]:
    """`reported` gathers ids, so that a third file which takes one side is no further finding."""
    conflicts = sorted((c for c in conflicts if c.id not in reported), key=lambda c: not c.is_error)
    reported.update(conflict.id for conflict in conflicts)
    if not conflicts:
        return
    is_error = conflicts[0].is_error
    ids = counted(len(conflicts), "id" if is_error else "spare or control id")
    shown = conflicts[:2]
    moves = [conflict.moved for conflict in shown if conflict.moved]
    in_first = [(c.id, c.first) for c in shown] + [(token_id, name) for name, token_id, _ in moves]
    in_second = [(c.id, c.second) for c in shown] + [(token_id, name) for name, _, token_id in moves]
    yield finding(
        "error" if is_error else "warning",
        f"{first} and {second} {'disagree on' if is_error else 'have different names for'} {ids}. "
        f"In {first}, {_slots(in_first)}. In {second}, {_slots(in_second)}.",
        hurts="Anyone who loads the file that the weights were not trained with."
        if is_error
        else "Tools that read only one of the files: they cut the other's names into pieces.",
        fix="Keep the file that matches the weights, usually the base model's, and make the other from it.",
        evidence={
            "files": [first, second],
            "ids": [conflict.id for conflict in conflicts],
            "tokens": [{"id": c.id, first: c.first, second: c.second} for c in conflicts[:EXAMPLES_KEPT]],
        },
    )


def _slots(tokens: list[tuple[int, str | None]]) -> str:
    stated = sorted({(token_id, name) for token_id, name in tokens if name is not None})
    return listed([f"{token_id} is {quoted(name)}" for token_id, name in stated], 4)
