"""The tree of merges by which BPE builds one token from its characters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from vocabdb.errors import UsageError
from vocabdb.inspect.merging import Node, bytes_of, retrace
from vocabdb.text import quoted
from vocabdb_ingest import Model

_LONGEST = 128  # bytes


@dataclass(frozen=True)
class MergeTree:
    """The tree of BPE merges that builds one token, laid out as lines for a terminal.

    Each line has its branch drawing, its piece of the token, and the merge's rank or id, which is empty for a leaf.
    `note` says why there is no tree, or that the merges stop short of the token.
    """

    lines: list[tuple[str, str, str]] = field(default_factory=list)
    note: str = ""


def merge_tree(model: Model, token_id: int) -> MergeTree:
    tokenizer = model.tokenizer
    if (token := tokenizer.rows_at([token_id]).get(token_id)) is None:
        raise UsageError(f"{model.name} has no token with the id {token_id}; `vocabdb tokens` lists them")
    if tokenizer.algorithm != "BPE":
        return MergeTree(note=f"{tokenizer.algorithm} has no merges.")
    if token["kind"] != "normal":
        return MergeTree(note=f"No merge makes a token of kind {token['kind']}.")
    if len(token["bytes"]) > _LONGEST:
        return MergeTree(note="It is too long to draw.")
    retraced = retrace(tokenizer, [token])
    if retraced.is_exact and not retraced.rounds:
        return MergeTree(note="It is in the alphabet that the merges start from.")
    lines = [
        line for root in retraced.result for line in _lines(root, lambda piece: quoted(bytes_of(piece, tokenizer)))
    ]
    return MergeTree(lines, "" if retraced.is_exact else "The merges stop short of it, at:")


def _lines(
    node: Node, show: Callable[[str], str], branch: str = "", indent: str = ""
) -> Iterator[tuple[str, str, str]]:
    yield branch, show(node.piece), node.label
    for part, (fork, trunk) in zip(node.parts, (("├ ", "│ "), ("└ ", "  ")), strict=False):
        yield from _lines(part, show, indent + fork, indent + trunk)
