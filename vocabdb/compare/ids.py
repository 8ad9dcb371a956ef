"""The mapping of token ids from one model to another: as a table, and as ranges of ids that changed alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from vocabdb.compare.diff import diff_records
from vocabdb.compare.respelling import spelled_by
from vocabdb.compare.results import Diff
from vocabdb.compare.tokens import by_id
from vocabdb_ingest import Model

_SCHEMA = pa.schema(
    {
        "old_id": pa.int32(),
        "new_id": pa.int32(),
        "token": pa.string(),
        "change": pa.string(),
        "bytes": pa.binary(),
        "old_ids": pa.list_(pa.int32()),
    }
)


def id_map(a: Model, b: Model) -> pa.Table:
    """Return a table that maps the ids of model `a` to those of `b`, with further rows for the tokens only `b` has.

    For a new token, `old_ids` are the ids that spell it in `a`; their embeddings can initialize the new token's.
    """
    changes = by_id(diff_records(a, b).tokens)
    tokens = a.tokenizer.used_tokens
    columns = (tokens[name].to_pylist() for name in ("id", "token", "bytes"))
    rows = {i: (i, i, name, "same", value, None) for i, name, value in zip(*columns, strict=True)}
    changed = {c.id_a: (c.id_a, c.id_b, c.token_a, c.change, c.bytes, None) for c in changes if c.id_a is not None}
    new = [change for change in changes if change.id_a is None]
    spellings = spelled_by(a.tokenizer, [change.bytes for change in new])
    added = [(None, c.id_b, c.token_b, c.change, c.bytes, ids) for c, ids in zip(new, spellings, strict=True)]
    return pa.table(list(map(list, zip(*(rows | changed).values(), *added, strict=True))), schema=_SCHEMA)


@dataclass(frozen=True)
class IdRun:
    """A range of consecutive token ids that all changed in the same way between two models.

    `change` is same, or that of a `TokenChange`. An id that has no token counts as same.
    """

    change: str
    first: int
    count: int

    @property
    def last(self) -> int:
        return self.first + self.count - 1


def id_runs(diff: Diff) -> tuple[list[IdRun], list[IdRun]]:
    """Split the ids of each model in `diff` into ranges that changed alike, and return (ranges of a, ranges of b)."""
    in_a = {c.id_a: c.change for c in diff.tokens if c.id_a is not None}
    in_b = {c.id_b: c.change for c in diff.tokens if c.id_b is not None and c.change != "merged"}
    first, second = (_runs(side, diff.shared + sum(each != "moved" for each in side.values())) for side in (in_a, in_b))
    return first, second


def _runs(changes: Mapping[int, str], size: int) -> list[IdRun]:
    runs, end = [], 0
    for (change, _), group in groupby(enumerate(sorted(changes)), lambda pair: (changes[pair[1]], pair[1] - pair[0])):
        ids = [token_id for _, token_id in group]
        runs += [IdRun("same", end, ids[0] - end), IdRun(change, ids[0], len(ids))]
        end = ids[-1] + 1
    return [run for run in (*runs, IdRun("same", end, size - end)) if run.count > 0]
