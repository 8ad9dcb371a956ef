"""How BPE builds a stored token, found by running the merges on its own characters."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vocabdb.encode.merging import Node, Rule, RuleOf, atoms_of, by_ranks, by_scores, merged
from vocabdb.output.display import quoted

Row = Mapping[str, Any]
Ask = Callable[[str, Any], Sequence[Row]]  # a query with its parameters

_LONGEST = 128
_RANK_FORMATS = ("tiktoken", "tekken")


@dataclass(frozen=True)
class Tree:
    """Several roots mean that the merges stop short of the token."""

    roots: Sequence[Node] = ()
    note: str = ""
    show: Callable[[str], str] = str

    def lines(self) -> Iterator[tuple[str, str, str]]:
        """The branch drawing, the piece and its rank."""
        for root in self.roots:
            yield from self._walk(root, "", "")

    def _walk(self, node: Node, branch: str, indent: str) -> Iterator[tuple[str, str, str]]:
        yield branch, self.show(node.piece), node.label
        for part, (fork, trunk) in zip(node.parts, (("├ ", "│ "), ("└ ", "  ")), strict=False):
            yield from self._walk(part, indent + fork, indent + trunk)


def merge_tree(ask: Ask, model: str, token: Row) -> Tree:
    facts = ask(
        """SELECT format, algorithm, config FROM models LEFT JOIN (FROM pipeline WHERE stage = 'model')
        USING (model) WHERE model = ?""",
        [model],
    )
    if not facts or facts[0]["algorithm"] != "BPE":
        return Tree(note=f"{facts[0]['algorithm'] if facts else 'It'} has no merges.")
    if token["kind"] != "normal":
        return Tree(note=f"No merge makes a token of kind {token['kind']}.")
    if len(token["bytes"]) > _LONGEST:
        return Tree(note="It is too long to draw.")
    if facts[0]["format"] in _RANK_FORMATS:
        return _by_ranks(ask, model, token["bytes"])
    if token["score"] is not None and not ask("SELECT 1 FROM merges WHERE model = ? LIMIT 1", [model]):
        return _by_scores(ask, model, token["token"])
    return _by_merges(ask, model, token["token"], json.loads(facts[0]["config"] or "{}"))


def _by_merges(ask: Ask, model: str, spelling: str, config: Row) -> Tree:
    prefix, suffix = config.get("continuing_subword_prefix") or "", config.get("end_of_word_suffix") or ""
    rows = ask(
        """SELECT * FROM merges WHERE model = $model
        AND (contains($spelling, result) OR contains($spelling, result[length($prefix) + 1:]))
        ORDER BY rank DESC""",
        {"model": model, "spelling": spelling, "prefix": prefix},
    )
    atoms = atoms_of(spelling, prefix, suffix)
    merges = {(r["left_token"], r["right_token"]): Rule(r["rank"], r["result"], f"#{r['rank']}") for r in rows}
    return _tree(atoms, lambda left, right: merges.get((left, right)), "")


def _by_scores(ask: Ask, model: str, spelling: str) -> Tree:
    query = "SELECT token, id, score FROM tokens WHERE model = ? AND kind = 'normal' AND contains(?, token)"
    return _tree(list(spelling), by_scores(ask(query, [model, spelling])), "Derived from the scores.")


def _by_ranks(ask: Ask, model: str, value: bytes) -> Tree:
    query = "SELECT bytes, id FROM tokens WHERE model = ? AND kind = 'normal' AND contains(?, hex(bytes))"
    rule_of = by_ranks(ask(query, [model, value.hex().upper()]))
    atoms = list(value.decode("latin-1"))
    tree = _tree(atoms, rule_of, "Derived from the ranks.")
    return Tree(tree.roots, tree.note, lambda piece: quoted(piece.encode("latin-1")))


def _tree(atoms: list[str], rule_of: RuleOf, note: str) -> Tree:
    if len(atoms) < 2:
        return Tree(note="It is in the alphabet that the merges start from.")
    nodes = merged(atoms, rule_of)
    return Tree(nodes, note if len(nodes) == 1 else "The merges stop short of it, at:")
