"""BPE, one merge at a time. The libraries give only its result."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Node:
    piece: str
    label: str = ""
    parts: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Rule:
    priority: float  # the lowest goes first
    result: str
    label: str


RuleOf = Callable[[str, str], Rule | None]


def atoms_of(spelling: str, prefix: str = "", suffix: str = "") -> list[str]:
    """`cat</w>` starts as c, a, t</w>; `##at` as ##a, ##t."""
    core = spelling.removeprefix(prefix).removesuffix(suffix)
    if not core:
        return [spelling]
    atoms = [prefix * (index > 0 or spelling.startswith(prefix)) + own for index, own in enumerate(core)]
    return [*atoms[:-1], atoms[-1] + suffix * spelling.endswith(suffix)]


def rounds(atoms: Sequence[str], rule_of: RuleOf) -> Iterator[tuple[int, list[Node]]]:
    """After each merge: the place of the new piece, and all the pieces."""
    nodes = [Node(atom) for atom in atoms]
    while True:
        found = ((rule_of(a.piece, b.piece), at) for at, (a, b) in enumerate(itertools.pairwise(nodes)))
        if not (possible := [(rule, at) for rule, at in found if rule]):
            return
        rule, at = min(possible, key=lambda pair: pair[0].priority)
        nodes = [*nodes[:at], Node(rule.result, rule.label, (nodes[at], nodes[at + 1])), *nodes[at + 2 :]]
        yield at, nodes


def merged(atoms: Sequence[str], rule_of: RuleOf) -> list[Node]:
    return [[Node(atom) for atom in atoms], *(nodes for _, nodes in rounds(atoms, rule_of))][-1]


def by_result(rules: Iterable[Rule]) -> RuleOf:
    """Where no merges are listed, any two pieces join that make a token."""
    known = {rule.result: rule for rule in rules}
    return lambda left, right: known.get(left + right)


def by_scores(tokens: Iterable[Mapping[str, Any]]) -> RuleOf:
    return by_result(Rule(-(row["score"] or 0), row["token"], f"id {row['id']}") for row in tokens)


def by_ranks(tokens: Iterable[Mapping[str, Any]]) -> RuleOf:
    """Its pieces are Latin-1, which lets each byte stand as one character."""
    return by_result(Rule(row["id"], row["bytes"].decode("latin-1"), f"id {row['id']}") for row in tokens)
