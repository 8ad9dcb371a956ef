"""A tokenizer's two large tables, which many models share: its ordinary (not added) tokens and its BPE merges.

Sketches are stored in the database, so the arithmetic must never change.
"""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Lock
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from vocabdb_ingest.model.columns import code_points, flat_bytes, one_array, text_or_null
from vocabdb_ingest.model.digests import columns_key

_MOST_SLICES = 8
_TOKENS_KEPT = 800_000
TOKEN_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "token": pa.string(),
        "bytes": pa.binary(),
        "text": pa.string(),
        "kind": pa.string(),
        "score": pa.float64(),
        "script": pa.string(),
    }
)
_NAMED = """Latin Han Cyrillic Arabic Hangul Hiragana Katakana Greek Hebrew Thai Devanagari Bengali Tamil
Telugu Kannada Malayalam Gujarati Gurmukhi Oriya Sinhala Khmer Lao Myanmar Tibetan Georgian Armenian Ethiopic
Mongolian Bopomofo Syriac Thaana Cherokee Canadian_Aboriginal Tifinagh Nko Yi Coptic Runic Braille"""
SCRIPTS = ("Common", *_NAMED.split(), "Other")
_COMMON = 0
_OTHER = len(SCRIPTS) - 1
SKETCH_SIZE = 128


class Duplicate(msgspec.Struct, frozen=True):
    """A group of token ids that decode to the same bytes."""

    bytes: builtins.bytes  # from Python 3.14 on, a bare `bytes` would mean this field
    ids: tuple[int, ...]


class ScriptCount(msgspec.Struct, frozen=True):
    script: str | None
    tokens: int


class Summary(msgspec.Struct, frozen=True):
    """Precomputed facts about a vocabulary: its hash, size, MinHash sketch, duplicate tokens and counts by script."""

    bytes_hash: str  # of ids and bytes alone, so it is equal across formats
    size: int
    sketch: tuple[int, ...]
    duplicates: tuple[Duplicate, ...]
    scripts: tuple[ScriptCount, ...]


@dataclass(frozen=True)
class Packed(ABC):
    """A vocabulary or merge table serialised for sending between processes. Calling the object unpacks the table."""

    content: bytes
    rows: int

    @abstractmethod
    def __call__(self) -> pa.Table: ...


class Part:
    """A vocabulary or merge table, identified by the hash of its content (`key`).

    If `source` is a function, such as a read from the database, it is called only when `table` is first used.
    """

    def __init__(self, key: str, source: pa.Table | Callable[[], pa.Table]) -> None:
        self.key = key
        self.source = source
        self.is_new = not callable(source)  # made from a file by this process, and not yet packed

    @cached_property
    def table(self) -> pa.Table:
        return self._read()

    def _read(self) -> pa.Table:
        return self.source() if callable(self.source) else self.source

    def replace_rows(self, packed: Packed) -> None:
        self.source = packed
        self.is_new = False

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        table = state.pop("table", None)
        if not isinstance(self.source, Packed):  # a worker may have no access to the store
            state["source"] = self._read() if table is None else table
        return state


class Merges(Part):
    """A BPE merge list: a table of `left_token` and `right_token`, in rank order.

    A malformed merge, which is not a pair, has its whole text in `left_token` and null in `right_token`.
    """

    @classmethod
    def from_columns(cls, left: pa.Array, right: pa.Array) -> Self:
        table = pa.table({"left_token": left, "right_token": right})
        return cls(columns_key(table), table)


class Vocabulary(Part):
    """The table of a tokenizer's ordinary tokens (normal and byte), in id order, with the columns of TOKEN_SCHEMA.

    Added, special and unused tokens are kept apart, in `Tokenizer.layer`.
    """

    def __init__(self, key: str, source: pa.Table | Callable[[], pa.Table], summary: Summary) -> None:
        super().__init__(key, source)
        self.summary = summary
        self.is_excerpt = False

    @staticmethod
    def excerpt(tokens: pa.Table) -> "Vocabulary":
        """Return a vocabulary of only some `tokens` of another, with no summary. It serves only to encode."""
        key = columns_key(tokens.select(["id", "token", "kind", "score"]))
        vocabulary = Vocabulary(f"excerpt {key}", tokens, Summary("", len(tokens), (), (), ()))
        vocabulary.is_excerpt = True
        return vocabulary

    @staticmethod
    def from_entries(entries: pa.Table, without_ids: Collection[int] = ()) -> "Vocabulary":
        entries = drop_ids(entries, without_ids).combine_chunks()
        return _vocabulary(vocabulary_key(entries), entries)


@dataclass(frozen=True)
class _ByteFacts:
    """The facts about a vocabulary that depend only on its tokens' bytes, and not on ids, spellings or scores."""

    text: pa.Array
    script: pa.Array
    sketch: tuple[int, ...]
    scripts: tuple[ScriptCount, ...]
    may_repeat: NDArray[np.bool_]


# A folder often holds one vocabulary in several formats, and the next folder holds it again.
@cached(LRUCache(_TOKENS_KEPT, lambda vocabulary: vocabulary.summary.size + 1), lambda key, _: key, Lock())
def _vocabulary(key: str, entries: pa.Table) -> Vocabulary:
    facts = _byte_facts(entries.select(["bytes"]))
    table = entries.select(["id", "token", "bytes", "kind", "score"])
    table = table.add_column(3, "text", facts.text).append_column("script", facts.script).cast(TOKEN_SCHEMA)
    groups = ids_by_repeated_value(table.select(["id", "bytes"]).filter(facts.may_repeat), "bytes")
    duplicates = tuple(Duplicate(value, tuple(ids)) for value, ids in groups.items())
    bytes_hash = columns_key(table.select(["id", "bytes"]))
    return Vocabulary(key, table, Summary(bytes_hash, len(table), facts.sketch, duplicates, facts.scripts))


@cached(LRUCache(_TOKENS_KEPT, lambda facts: len(facts.text) + 1), columns_key, Lock())
def _byte_facts(values: pa.Table) -> _ByteFacts:
    text = text_or_null(one_array(values["bytes"]))
    script = scripts_of(text)
    hashes = hashes_of(values["bytes"])
    in_order = np.sort(hashes)
    counts = tuple(ScriptCount(count["values"], count["counts"]) for count in pc.value_counts(script).to_pylist())
    may_repeat = pc.is_in(pa.array(hashes), pa.array(in_order[1:][np.diff(in_order) == 0]))
    return _ByteFacts(text, script, sketch_from(in_order), counts, may_repeat.to_numpy(zero_copy_only=False))


def vocabulary_key(tokens: pa.Table) -> str:
    return columns_key(tokens.select(["id", "token", "bytes", "kind", "score"]))


def positions_of(tokens: pa.Table, ids: Iterable[int]) -> NDArray[np.intp]:
    """Return the row numbers, ascending, at which `ids` occur in the id-sorted table `tokens`. Skip absent ids."""
    wanted = np.array(sorted({i for i in ids if 0 <= i < 2**31}), np.int32)
    held = tokens["id"].to_numpy()
    starts, ends = np.searchsorted(held, wanted, "left"), np.searchsorted(held, wanted, "right")
    return starts[starts < ends]


def drop_ids(tokens: pa.Table, ids: Iterable[int]) -> pa.Table:
    """Return the id-sorted table `tokens` without the rows whose id is in `ids`."""
    dropped = positions_of(tokens, ids)
    starts = np.append(0, dropped + 1)
    ends = np.append(dropped, len(tokens))
    kept = np.column_stack([starts, ends - starts])[starts < ends]
    if 0 < len(kept) <= _MOST_SLICES:  # slices copy nothing
        return pa.concat_tables([tokens.slice(start, length) for start, length in kept])
    return tokens.take(np.delete(np.arange(len(tokens)), dropped))


def overlaid(base: pa.Table, layer: pa.Table) -> pa.Table:
    """Merge two token tables in id order. Where both have an id, the row of `layer` replaces that of `base`."""
    base = drop_ids(base, layer["id"].to_pylist())
    layer = layer.sort_by("id")
    places, counts = np.unique(np.searchsorted(base["id"].to_numpy(), layer["id"].to_numpy()), return_counts=True)
    if len(places) > _MOST_SLICES:
        return pa.concat_tables([base, layer]).sort_by("id")
    slices = []
    start = 0
    for place, count in zip(places, counts, strict=True):
        slices += [base.slice(start, place - start), layer.slice(0, count)]
        start = place
        layer = layer.slice(count)
    return pa.concat_tables([*filter(len, slices), base.slice(start)])


def with_text(entries: pa.Table) -> pa.Table:
    """Return the token table `entries` with two columns derived from `bytes`: UTF-8 `text` and Unicode `script`."""
    columns = {name: one_array(entries[name]) for name in entries.column_names}
    text = text_or_null(columns["bytes"])
    return pa.table(columns | {"text": text, "script": scripts_of(text)}, schema=TOKEN_SCHEMA)


def ids_by_repeated_value(tokens: pa.Table, column: str) -> dict[Any, list[int]]:
    """Map each value that occurs more than once in `column` of the table `tokens` to the ids of its rows."""
    codes = tokens[column].combine_chunks().dictionary_encode().indices.to_numpy()
    repeated = tokens.filter(np.bincount(codes, minlength=1)[codes] > 1)
    groups: dict[Any, list[int]] = {}
    for value, token_id in zip(repeated[column].to_pylist(), repeated["id"].to_pylist(), strict=True):
        groups.setdefault(value, []).append(token_id)
    return groups


@cache
def _script_pattern() -> "regex.Pattern[str]":
    groups = [r"([\p{Script=Common}\p{Script=Inherited}])"]
    return regex.compile("|".join(groups + [rf"(\p{{Script={name}}})" for name in SCRIPTS[1:_OTHER]]))


@cache
def _script_number(point: int) -> int:
    match = _script_pattern().match(chr(point))
    return match.lastindex - 1 if match and match.lastindex else _OTHER


def scripts_of(texts: pa.Array) -> pa.Array:
    """Return the Unicode script of each text: `Common` if it is all digits, spaces and symbols, and null for a null."""
    points, offsets = code_points(texts.fill_null(""))
    is_used = np.zeros(points.max(initial=0) + 1, bool)
    is_used[points] = True
    number_by_point = np.zeros(len(is_used), np.uint8)
    number_by_point[is_used] = [_script_number(point) for point in np.flatnonzero(is_used).tolist()]
    # A sentinel past the end gives every token a "next letter" to compare with its own end.
    numbers = np.append(number_by_point.take(points), np.uint8(_OTHER))
    letters = np.flatnonzero(numbers != _COMMON)
    first_letter = letters[np.searchsorted(letters, offsets[:-1])]
    chosen = np.where(first_letter < offsets[1:], numbers[first_letter], _COMMON)
    return pa.array(SCRIPTS).take(pa.array(chosen, mask=texts.is_null().to_numpy(zero_copy_only=False)))


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble the bits of each 64-bit value with the SplitMix64 finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hashes_of(byte_strings: pa.Array | pa.ChunkedArray) -> NDArray[np.uint32]:
    data, offsets = flat_bytes(byte_strings)
    lengths = np.diff(offsets)
    # Each byte's place in a table of 256 values for each position in a string.
    places = np.arange(len(data), dtype=np.int32) - np.repeat(offsets[:-1].astype(np.int32), lengths)
    places <<= 8
    places |= data
    mixed = _mix(np.arange(1, lengths.max(initial=1) * 256 + 1, dtype=np.uint64))
    sums = np.zeros(len(lengths), np.uint64)
    sums[lengths > 0] = np.add.reduceat(mixed.take(places), offsets[:-1][lengths > 0])
    return (_mix(sums) >> np.uint64(32)).astype(np.uint32)


def sketch_of(byte_strings: pa.Array | pa.ChunkedArray) -> tuple[int, ...]:
    return sketch_from(np.sort(hashes_of(byte_strings)))


def sketch_from(sorted_hashes: NDArray[np.uint32]) -> tuple[int, ...]:
    """Return the bottom-k MinHash sketch of a set: its `SKETCH_SIZE` smallest distinct hashes, in ascending order."""
    is_new = np.diff(sorted_hashes, prepend=-1) != 0
    return tuple(sorted_hashes[is_new][:SKETCH_SIZE].tolist())


def resemblance(first: Sequence[int], second: Sequence[int]) -> float:
    """Estimate the Jaccard similarity of two sets, from 0 to 1, from their MinHash sketches `first` and `second`."""
    sample = sorted({*first, *second})[:SKETCH_SIZE]
    return len(set(sample) & set(first) & set(second)) / len(sample) if sample else 0.0
