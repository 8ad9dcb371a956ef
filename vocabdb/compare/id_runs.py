"""A diff's ids as runs that share a fate, for a picture of both sides."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from vocabdb.compare.results import Diff


@dataclass(frozen=True)
class IdRun:
    """`change` is same, moved, added or removed. An id that has no token counts as the same."""

    change: str
    first: int
    count: int

    @property
    def last(self) -> int:
        return self.first + self.count - 1


def id_runs(diff: Diff) -> tuple[list[IdRun], list[IdRun]]:
    changes = [change for change in diff.tokens if change.change != "relabelled"]
    return (
        _runs({c.id_a: c.change for c in changes if c.id_a is not None}, diff.shared + diff.removed),
        _runs({c.id_b: c.change for c in changes if c.id_b is not None}, diff.shared + diff.added),
    )


def _runs(changes: Mapping[int, str], size: int) -> list[IdRun]:
    runs, end = [], 0
    for (change, _), group in groupby(enumerate(sorted(changes)), lambda pair: (changes[pair[1]], pair[1] - pair[0])):
        ids = [token_id for _, token_id in group]
        runs += [IdRun("same", end, ids[0] - end), IdRun(change, ids[0], len(ids))]
        end = ids[-1] + 1
    return [run for run in (*runs, IdRun("same", end, size - end)) if run.count > 0]
