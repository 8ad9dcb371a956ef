"""The mapping of token ids from one model to another: as a table, and as ranges of ids that changed alike."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from vocabdb.compare.diff import diff_records
from vocabdb.compare.results import Diff
from vocabdb.compare.tokens import by_id
from vocabdb.encode.engines import build_encoder
from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import Model, Tokenizer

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
_LONGEST_TOKEN = 64  # bytes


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
    runs = []
    end = 0
    for (change, _), group in groupby(enumerate(sorted(changes)), lambda pair: (changes[pair[1]], pair[1] - pair[0])):
        ids = [token_id for _, token_id in group]
        runs += [IdRun("same", end, ids[0] - end), IdRun(change, ids[0], len(ids))]
        end = ids[-1] + 1
    return [run for run in (*runs, IdRun("same", end, size - end)) if run.count > 0]


def spelled_by(tokenizer: Tokenizer, values: Sequence[bytes]) -> list[list[int] | None]:
    """Return, for each byte string in `values`, ids of `tokenizer` that decode to exactly it, or None if none do.

    The tokenizer's normal encoding is used if it gives those exact bytes, and otherwise a greedy longest match.
    """
    if not values:
        return []
    tokens = tokenizer.used_tokens
    by_id = dict(zip(tokens["id"].to_pylist(), tokens["bytes"].to_pylist(), strict=True))
    by_bytes = {value: token_id for token_id, value in by_id.items()}  # the later id wins: `a`, not `<0x61>`
    found: list[list[int] | None] = []
    for value, candidates in zip(values, _encodings(tokenizer, values), strict=True):
        exact = (ids for ids in candidates if ids and b"".join(by_id.get(i, b"") for i in ids) == value)
        found.append(next(exact, None) or _longest_first(value, by_bytes))
    return found


def _encodings(tokenizer: Tokenizer, values: Sequence[bytes]) -> list[list[list[int]]]:
    """Return three candidate encodings of each of `values`: as it is, without a leading space, and after a newline.

    The variants are needed because a tokenizer may put a space before a text.
    """
    texts = [value.decode(errors="ignore") for value in values]
    with suppress(CannotEncodeError):
        encoder = build_encoder(tokenizer)
        start = len(encoder.encode("\n"))
        ways = ([*texts], [text.removeprefix(" ") for text in texts], [f"\n{text}" for text in texts])
        return [[a, b, c[start:]] for a, b, c in zip(*map(encoder.encode_each, ways), strict=True)]
    return [[] for _ in values]


def _longest_first(value: bytes, ids: dict[bytes, int]) -> list[int] | None:
    found = []
    while value:
        size = next((size for size in range(min(len(value), _LONGEST_TOKEN), 0, -1) if value[:size] in ids), None)
        if size is None:
            return None
        found.append(ids[value[:size]])
        value = value[size:]
    return found
