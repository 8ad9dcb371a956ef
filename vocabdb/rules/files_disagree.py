"""Two files of one model give one id different tokens, or one token different ids.

Each loader trusts another file: transformers takes tokenizer.json, llama.cpp's converter and slow tokenizers take
tokenizer.model. The same prompt then reaches the model as different ids.

Healthy look-alike: families such as XLM-R, whose ids are offset from SentencePiece's. A spare or control slot that
one file merely renames is a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pyarrow.compute as pc

from vocabdb.display import counted, listed, quoted
from vocabdb.rules._subject import EXAMPLES_KEPT, Report, Subject
from vocabdb_ingest.classes import CLASS_DEFAULT
from vocabdb_ingest.formats.tiktoken_ranks import KNOWN_FAMILY
from vocabdb_ingest.records import Declaration
from vocabdb_ingest.tokenizer import ORDINARY_KINDS, Tokenizer

ERROR_TEXTS = (
    "Duplicate token",
    "Vocab size mismatch",
    "replacing token",
    "Wrong index found for",
    "Non-consecutive added token",
)
# Converters turn a spare piece into a normal entry, so only its name still shows what it is.
_SPARE_NAME = re.compile(r"[<\[].{2,}[>\]]")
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


def check(subject: Subject) -> Iterator[Report]:
    files = subject.vocabulary_files()
    reported: set[int] = set()
    for (first_file, first), (second_file, second) in combinations(files, 2):
        formats = {first.format, second.format}
        is_comparable = not any(kind <= formats for kind in _UNRELATED)
        if is_comparable and (first_file.is_primary or files[0][1].format == "fairseq"):
            conflicts = _between_vocabularies(first, second)
            yield from _report(first_file.name, second_file.name, conflicts, reported)
    by_file: dict[str, list[Declaration]] = {}
    for declaration in subject.bundle.declarations:
        by_file.setdefault(declaration.file, []).append(declaration)
    for name, declarations in by_file.items():
        conflicts = _against_declarations(files[0][1], declarations)
        yield from _report(files[0][0].name, name, conflicts, reported)
    for first_name, second_name in combinations(by_file, 2):
        conflicts = _between_declarations(by_file[first_name], by_file[second_name])
        yield from _report(first_name, second_name, conflicts, reported)


def _is_spare(row: dict[str, Any], suffix: str = "") -> bool:
    kind, text = row[f"kind{suffix}"], row[f"text{suffix}"] or ""
    return kind not in ORDINARY_KINDS or _SPARE_NAME.fullmatch(text) is not None


def _between_vocabularies(first: Tokenizer, second: Tokenizer) -> list[Conflict]:
    columns = ["id", "token", "bytes", "text", "kind"]
    both = first.used_tokens.select(columns).join(
        second.used_tokens.select(columns), "id", join_type="inner", right_suffix="_2"
    )
    differs = (pc.field("bytes") != pc.field("bytes_2")) & (pc.field("token") != pc.field("token_2"))
    rows = both.filter(differs).sort_by("id").to_pylist()
    pairs = [(_name(first, row), _name(second, row, "_2")) for row in rows]
    in_second, in_first = second.ids_of(a for a, _ in pairs), first.ids_of(b for _, b in pairs)
    conflicts = []
    for row, (a, b) in zip(rows, pairs, strict=True):
        moved = (b, in_first[b], row["id"]) if b in in_first else None
        moved = moved or ((a, row["id"], in_second[a]) if a in in_second else None)
        conflicts.append(Conflict(row["id"], a, b, moved, _is_spare(row) and _is_spare(row, "_2")))
    return conflicts


def _name(tokenizer: Tokenizer, row: dict[str, Any], suffix: str = "") -> str:
    return str((tokenizer.scheme.raw and row[f"text{suffix}"]) or row[f"token{suffix}"])


def _against_declarations(own: Tokenizer, declarations: list[Declaration]) -> list[Conflict]:
    assumed = {token.id for token in own.layer if token.declared_in in (KNOWN_FAMILY, CLASS_DEFAULT)}
    rows = own.rows_at(declaration.id or 0 for declaration in declarations)
    ids = {name: i for name, i in own.ids_of(d.content for d in declarations).items() if i not in assumed}
    conflicts = []
    for declaration in declarations:
        token_id, content = declaration.id or 0, declaration.content
        row = None if token_id in assumed else rows.get(token_id)
        name = row and _name(own, row)
        if name == content or (row is None and content not in ids):
            continue
        moved = (content, ids[content], token_id) if content in ids else None
        # Over tokenizer.json the loader does not rename the slot: it appends the token elsewhere.
        is_renamed = row is not None and _is_spare(row) and own.format != "tokenizer.json"
        conflicts.append(Conflict(token_id, name or None, content, moved, is_renamed))
    return conflicts


def _between_declarations(first: list[Declaration], second: list[Declaration]) -> list[Conflict]:
    names, ids = {d.id: d.content for d in first}, {d.content: d.id or 0 for d in first}
    return [
        Conflict(
            d.id or 0, names.get(d.id), d.content, (d.content, other, d.id or 0) if other else None, False
        )
        for d in second
        if names.get(d.id) != d.content and ((other := ids.get(d.content)) is not None or d.id in names)
    ]


def _report(first: str, second: str, conflicts: list[Conflict], reported: set[int]) -> Iterator[Report]:
    """`reported` gathers ids, so that a third file which takes one side is no further finding."""
    conflicts = sorted((c for c in conflicts if c.id not in reported), key=lambda c: not c.is_error)
    reported.update(conflict.id for conflict in conflicts)
    if not conflicts:
        return
    is_error = conflicts[0].is_error
    slots = [f"{c.id} is {_shown(c.first)} against {_shown(c.second)}" for c in conflicts]
    moves = [f"{quoted(c.moved[0])} is {c.moved[1]} against {c.moved[2]}" for c in conflicts if c.moved]
    verb = "disagree on" if is_error else "have other names for the spare or control slots at"
    yield Report(
        "error" if is_error else "warning",
        f"{first} and {second} {verb} {counted(len(conflicts), 'id')}: {listed(slots, 2)}."
        + (f" So {listed(moves, 2)}." if moves else ""),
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


def _shown(token: str | None) -> str:
    return "nothing" if token is None else quoted(token)
