"""MinHash sketches of a set of byte strings. They are stored, so the arithmetic must never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vocabdb_ingest.model.columns import flat_bytes

SKETCH_SIZE = 128


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def sketch_of(byte_strings: pa.Array | pa.ChunkedArray) -> tuple[int, ...]:
    """The smallest hashes of the set, in rising order (a bottom-k sketch)."""
    data, offsets = flat_bytes(byte_strings)
    positions = np.arange(len(data)) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.zeros(len(data) + 1, np.uint64)
    mixed = _mix(np.arange(1, (positions.max(initial=0) + 1) * 256 + 1, dtype=np.uint64))
    np.cumsum(mixed[positions * 256 + data], out=sums[1:])
    hashes = np.sort((_mix(np.diff(sums[offsets])) >> np.uint64(32)).astype(np.uint32))
    is_new = np.diff(hashes, prepend=-1) != 0
    return tuple(hashes[is_new][:SKETCH_SIZE].tolist())


def resemblance(first: Sequence[int], second: Sequence[int]) -> float:
    """An estimate of the two sets' Jaccard index."""
    sample = sorted({*first, *second})[:SKETCH_SIZE]
    return len(set(sample) & set(first) & set(second)) / len(sample) if sample else 0.0
