"""Replays BPE one merge at a time, to show the steps. The tokenizer libraries give only the final tokens."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.encode.engines.merges import implied_merges
from vocabdb_ingest import Tokenizer, spell_bytes

_LONGEST_REPLAYED = 512  # characters


@dataclass(frozen=True)
class Node:
    """A piece of a word during BPE, with the two `parts` that it was merged from and that merge's `label`."""

    piece: str
    label: str = ""
    parts: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Rule:
    """A BPE merge that could be applied: its priority, the token that it makes, and its rank or id for display."""

    priority: float  # the lowest goes first
    result: str
    label: str


RuleOf = Callable[[str, str], Rule | None]


@dataclass(frozen=True)
class Retraced:
    """The BPE merges of one word, step by step. Each round has the index of the new piece, and all the pieces.

    `order` says which merge goes first, such as "the lowest id". `is_exact` is whether the replay ends in the word's
    actual tokens.
    """

    rounds: list[tuple[int, list[Node]]]
    result: list[Node]
    order: str
    is_exact: bool


def retrace(tokenizer: Tokenizer, word: Sequence[Mapping[str, Any]]) -> Retraced:
    """Split the tokens in `word`, which are rows of the token table, into characters, and replay BPE on them."""
    prefix, suffix = _marks_of(tokenizer)
    names = [_piece_of(row, tokenizer) for row in word]
    atoms = [atom for name in names for atom in _atoms_of(name, prefix, suffix)]
    rule_of, order = _rules(tokenizer, _pieces_of(atoms, prefix), prefix)
    rounds = list(_rounds(atoms, rule_of))
    result = rounds[-1][1] if rounds else [Node(atom) for atom in atoms]
    return Retraced(rounds, result, order, [node.piece for node in result] == names)


def parts_of(tokenizer: Tokenizer, ids: Collection[int]) -> dict[int, list[int]]:
    """Return the two ids that BPE joins last to make each of the tokens `ids`. One that no merge makes is left out."""
    if tokenizer.algorithm != "BPE":
        return {}
    prefix, suffix = _marks_of(tokenizer)
    rows = tokenizer.rows_at(token_id for token_id in ids if 0 <= token_id <= tokenizer.highest_id)
    names = {i: _piece_of(row, tokenizer) for i, row in rows.items() if row["kind"] not in ("byte", "unknown")}
    atoms = {i: _atoms_of(name, prefix, suffix) for i, name in names.items() if len(name) <= _LONGEST_REPLAYED}
    if not (pieces := {piece for own in atoms.values() for piece in _pieces_of(own, prefix)}):
        return {}
    rule_of, _ = _rules(tokenizer, pieces, prefix)
    id_of = {_piece_of(row, tokenizer): row["id"] for row in _entries_among(tokenizer, pieces).to_pylist()}
    found = {}
    for token_id, own in atoms.items():
        for _, (whole, *others) in _rounds(own, rule_of):
            if not others and all(part.piece in id_of for part in whole.parts):
                found[token_id] = [id_of[part.piece] for part in whole.parts]
    return found


def bytes_of(piece: str, tokenizer: Tokenizer) -> bytes:
    """Return the bytes that a `piece` of a word stands for, such as `Ġth` or `▁th`."""
    if tokenizer.scheme.raw:
        return piece.encode("latin-1")
    return bytes(spell_bytes(pa.array([piece]), tokenizer.scheme)[0][0].as_py())


def _marks_of(tokenizer: Tokenizer) -> tuple[str, str]:
    """Return the marks of a piece that continues a word and of one that ends it, such as `##` and `</w>`."""
    config = tokenizer.pipeline.model.config
    return config.get("continuing_subword_prefix") or "", config.get("end_of_word_suffix") or ""


def _piece_of(row: Mapping[str, Any], tokenizer: Tokenizer) -> str:
    return str(row["bytes"].decode("latin-1") if tokenizer.scheme.raw else row["token"])


def _entries_among(tokenizer: Tokenizer, pieces: set[str]) -> pa.Table:
    entries = tokenizer.model_entries
    if tokenizer.scheme.raw:
        return entries.filter(pc.is_in(entries["bytes"], pa.array([piece.encode("latin-1") for piece in pieces])))
    return entries.filter(pc.is_in(entries["token"], pa.array(pieces)))


def _atoms_of(spelling: str, prefix: str = "", suffix: str = "") -> list[str]:
    """Return the pieces from which BPE starts on a token: `cat</w>` starts as c, a, t</w>; `##at` as ##a, ##t."""
    core = spelling.removeprefix(prefix).removesuffix(suffix)
    if not core:
        return [spelling]
    atoms = [prefix * (index > 0 or spelling.startswith(prefix)) + own for index, own in enumerate(core)]
    return [*atoms[:-1], atoms[-1] + (suffix if spelling.endswith(suffix) else "")]


def _rounds(atoms: Sequence[str], rule_of: RuleOf) -> Iterator[tuple[int, list[Node]]]:
    """Run BPE on `atoms`, and after each merge yield the index of the new piece and all the pieces."""
    nodes = [Node(atom) for atom in atoms]
    while True:
        found = ((rule_of(a.piece, b.piece), at) for at, (a, b) in enumerate(itertools.pairwise(nodes)))
        if not (possible := [(rule, at) for rule, at in found if rule]):
            return
        rule, at = min(possible, key=lambda pair: pair[0].priority)
        nodes = [*nodes[:at], Node(rule.result, rule.label, (nodes[at], nodes[at + 1])), *nodes[at + 2 :]]
        yield at, nodes


def _by_result(rules: Iterable[Rule]) -> RuleOf:
    """Return the merge lookup of a BPE with no merge list, where any two pieces join if together they are a token."""
    known = {rule.result: rule for rule in rules}
    return lambda left, right: known.get(left + right)


def _by_scores(tokens: Iterable[Mapping[str, Any]]) -> RuleOf:
    return _by_result(Rule(-(row["score"] or 0), row["token"], f"id {row['id']}") for row in tokens)


def _by_ranks(tokens: Iterable[Mapping[str, Any]]) -> RuleOf:
    """Return the merge lookup of a tiktoken vocabulary, in which the token with the lowest id is merged first.

    Pieces are Latin-1 strings, which lets each byte stand as one character.
    """
    return _by_result(Rule(row["id"], row["bytes"].decode("latin-1"), f"id {row['id']}") for row in tokens)


def _pieces_of(atoms: Sequence[str], prefix: str) -> set[str]:
    tails = [atom.removeprefix(prefix) for atom in atoms]
    return {atom + "".join(tails[i + 1 : end + 1]) for i, atom in enumerate(atoms) for end in range(i, len(atoms))}


def _rules(tokenizer: Tokenizer, pieces: set[str], prefix: str) -> tuple[RuleOf, str]:
    """Return a lookup of the BPE merges that join `pieces`, and a phrase such as "the lowest id".

    The phrase says which merge goes first.
    """
    entries = _entries_among(tokenizer, pieces)
    if tokenizer.scheme.raw:
        return _by_ranks(entries.to_pylist()), "the lowest id"
    if order := tokenizer.settings.native.get("implied_merges"):
        ids = dict(zip(entries["token"].to_pylist(), entries["id"].to_pylist(), strict=True))
        table = implied_merges(entries, order)
        return _by_pair(table, pieces, prefix, lambda _, piece: f"id {ids[piece]}"), "the likeliest token"
    if tokenizer.merges is not None and tokenizer.settings.engine == "tokenizers":
        return _by_pair(tokenizer.merges.table, pieces, prefix, lambda rank, _: f"#{rank}"), "the earliest merge"
    rows = [row for row in entries.to_pylist() if row["kind"] == "normal"]
    return _by_scores(rows), "the best score"


def _by_pair(merges: pa.Table, pieces: set[str], prefix: str, label: Callable[[int, str], str]) -> RuleOf:
    is_usable = pc.and_(*(pc.is_in(side, pa.array(pieces)) for side in merges.columns))
    ranks = pc.indices_nonzero(is_usable).to_pylist()
    by_pair = {}
    for rank, (left, right) in zip(ranks, map(dict.values, merges.filter(is_usable).to_pylist()), strict=True):
        result = left + right.removeprefix(prefix)
        by_pair[left, right] = Rule(rank, result, label(rank, result))
    return lambda left, right: by_pair.get((left, right))
