"""How BPE builds a token, found by running the merges on its own characters."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from vocabdb import Database
from vocabdb.output.display import quoted
from vocabdb_tui.rows import Row

_LONGEST = 128
_RANK_FORMATS = ("tiktoken", "tekken")


@dataclass(frozen=True)
class Node:
    piece: str
    label: str = ""
    parts: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Merge:
    priority: float  # the lowest goes first
    result: str
    label: str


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


def merge_tree(db: Database, model: str, token: Row) -> Tree:
    facts = db.rows(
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
        return _by_ranks(db, model, token["bytes"])
    if token["score"] is not None and not db.rows("SELECT 1 FROM merges WHERE model = ? LIMIT 1", [model]):
        return _by_scores(db, model, token["token"])
    return _by_merges(db, model, token["token"], json.loads(facts[0]["config"] or "{}"))


def _atoms(spelling: str, prefix: str, suffix: str) -> list[str]:
    """`cat</w>` starts as c, a, t</w>; `##at` as ##a, ##t."""
    core = spelling.removeprefix(prefix).removesuffix(suffix)
    if not core:
        return [spelling]
    atoms = [prefix * (index > 0 or spelling.startswith(prefix)) + own for index, own in enumerate(core)]
    return [*atoms[:-1], atoms[-1] + suffix * spelling.endswith(suffix)]


def _by_merges(db: Database, model: str, spelling: str, config: Row) -> Tree:
    prefix, suffix = config.get("continuing_subword_prefix") or "", config.get("end_of_word_suffix") or ""
    rows = db.rows(
        """SELECT * FROM merges WHERE model = $model
        AND (contains($spelling, result) OR contains($spelling, result[length($prefix) + 1:]))
        ORDER BY rank DESC""",
        {"model": model, "spelling": spelling, "prefix": prefix},
    )
    atoms = _atoms(spelling, prefix, suffix)
    merges = {(r["left_token"], r["right_token"]): Merge(r["rank"], r["result"], f"#{r['rank']}") for r in rows}
    return _tree(atoms, lambda left, right: merges.get((left, right)), "")


def _by_scores(db: Database, model: str, spelling: str) -> Tree:
    query = "SELECT token, id, score FROM tokens WHERE model = ? AND kind = 'normal' AND contains(?, token)"
    rows = db.rows(query, [model, spelling])
    merges = {r["token"]: Merge(-(r["score"] or 0), r["token"], f"id {r['id']}") for r in rows}
    return _tree(list(spelling), lambda left, right: merges.get(left + right), "Derived from the scores.")


def _by_ranks(db: Database, model: str, value: bytes) -> Tree:
    """Latin-1 lets each byte stand as one character."""
    query = "SELECT bytes, id FROM tokens WHERE model = ? AND kind = 'normal' AND contains(?, hex(bytes))"
    ids = {row["bytes"].decode("latin-1"): row["id"] for row in db.rows(query, [model, value.hex().upper()])}
    merges = {piece: Merge(token_id, piece, f"id {token_id}") for piece, token_id in ids.items()}
    atoms = list(value.decode("latin-1"))
    tree = _tree(atoms, lambda left, right: merges.get(left + right), "Derived from the ranks.")
    return Tree(tree.roots, tree.note, lambda piece: quoted(piece.encode("latin-1")))


def _tree(atoms: list[str], merge_of: Callable[[str, str], Merge | None], note: str) -> Tree:
    if len(atoms) < 2:
        return Tree(note="It is in the alphabet that the merges start from.")
    nodes = [Node(atom) for atom in atoms]
    while True:
        found = ((merge_of(a.piece, b.piece), at) for at, (a, b) in enumerate(itertools.pairwise(nodes)))
        possible = [(merge, at) for merge, at in found if merge]
        if not possible:
            return Tree(nodes, note if len(nodes) == 1 else "The merges stop short of it, at:")
        merge, at = min(possible, key=lambda pair: pair[0].priority)
        nodes[at : at + 2] = [Node(merge.result, merge.label, (nodes[at], nodes[at + 1]))]
