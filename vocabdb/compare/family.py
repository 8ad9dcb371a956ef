"""The family tree of the stored models that share a vocabulary: which model is derived from which."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vocabdb.store.reader import Reader

Row = dict[str, Any]
_MEMBERS = """SELECT model, base, f.base_model, added_tokens, format, f.downloads, errors, warnings
FROM family_members f JOIN models USING (model)
WHERE family = (SELECT family FROM family_members WHERE model = ?)
ORDER BY model <> base, added, format = 'gguf', f.base_model IS NOT NULL, f.downloads DESC, length(model), model"""
_PARENTS_TRIED = 200


@dataclass(frozen=True)
class Relative:
    """One model in the family tree of the stored models that share a vocabulary.

    If `is_declared`, `parent` is the model that this one names as its base. Otherwise `parent` is a guess: the model
    with the most added tokens, all of which this one also has. `added` are the added tokens that the parent lacks.
    """

    model: str
    parent: str | None
    is_declared: bool
    depth: int
    added: list[str]
    format: str
    downloads: int | None
    errors: int | None
    warnings: int | None


def family_of(reader: Reader, model: str) -> list[Relative]:
    """Return the stored models that share `model`'s vocabulary: the base first, and parents before children."""
    members = {row["model"]: row for row in reader.dicts(_MEMBERS, [model])}
    children = defaultdict(list)
    for name, parent in _parents(members).items():
        children[parent].append(name)
    return list(_walk(members, children))


def _parents(members: dict[str, Row]) -> dict[str, str | None]:
    parents: dict[str, str | None] = {}
    first_with: dict[frozenset[str], str] = {}
    likely: list[frozenset[str]] = []
    for name, row in members.items():
        added = frozenset(row["added_tokens"])
        nearest = next((own for own in (added, *reversed(likely)) if own in first_with and own <= added), None)
        parents[name] = None if nearest is None else first_with[nearest]
        if first_with.setdefault(added, name) == name and len(likely) < _PARENTS_TRIED:
            likely.append(added)
    for name, row in members.items():
        if parents[name] and row["base_model"] in members and name not in _line_of(row["base_model"], parents):
            parents[name] = row["base_model"]
    return parents


def _line_of(name: str | None, parents: dict[str, str | None]) -> Iterator[str]:
    while name is not None:
        yield name
        name = parents[name]


def _walk(members: dict[str, Row], children: dict[str | None, list[str]]) -> Iterator[Relative]:
    todo: list[tuple[str, str | None, int]] = [(name, None, 0) for name in children[None]]
    while todo:
        name, parent, depth = todo.pop()
        row = members[name]
        known = set(members[parent]["added_tokens"] if parent else ())
        added = [token for token in row["added_tokens"] if token not in known]
        facts = (row[column] for column in ("format", "downloads", "errors", "warnings"))
        yield Relative(name, parent, parent is not None and parent == row["base_model"], depth, added, *facts)
        todo += [(child, name, depth + 1) for child in reversed(children[name])]
