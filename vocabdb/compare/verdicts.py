"""The id-by-id comparison that rates two vocabularies as same, extended, reduced, relabelled or incompatible."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vocabdb_ingest import ORDINARY_KINDS

Verdict = Literal["same", "extended", "reduced", "relabelled", "incompatible"]
VERDICTS: tuple[Verdict, ...] = ("same", "extended", "reduced", "relabelled", "incompatible")
NO_TOKEN, FOREIGN = -1, -2


@dataclass(frozen=True)
class IdMap:
    """A vocabulary as two arrays indexed by token id, for fast comparison.

    `codes` has a number that stands for each token's bytes. `is_ordinary` is true for normal and byte tokens, and false
    for special and added ones.
    """

    codes: NDArray[np.int32]
    is_ordinary: NDArray[np.bool_]

    def padded(self, length: int) -> "IdMap":
        more = (0, max(0, length - len(self.codes)))
        return IdMap(np.pad(self.codes, more, constant_values=NO_TOKEN), np.pad(self.is_ordinary, more))

    def with_tokens(self, ids: NDArray[np.int32], codes: NDArray[np.int32], is_ordinary: object) -> "IdMap":
        result = self.padded(int(ids.max(initial=-1)) + 1)
        result.codes[ids], result.is_ordinary[ids] = codes, is_ordinary
        return result


class Reference:
    """A vocabulary that other vocabularies are compared with, by turning their tokens into integer codes.

    A token's code is the first row of this vocabulary with the same bytes, so comparing is array arithmetic.
    """

    def __init__(self, tokens: pa.Table) -> None:
        self._values = tokens["bytes"].combine_chunks()
        self.own = self.map_of(tokens)

    def codes_of(self, values: pa.ChunkedArray) -> NDArray[np.int32]:
        codes: NDArray[np.int32] = pc.index_in(values, self._values).fill_null(FOREIGN).to_numpy()
        return codes

    def map_of(self, tokens: pa.Table) -> IdMap:
        is_ordinary = pc.is_in(tokens["kind"], pa.array(ORDINARY_KINDS)).to_numpy()
        empty = IdMap(np.zeros(0, np.int32), np.zeros(0, bool))
        return empty.with_tokens(tokens["id"].to_numpy(), self.codes_of(tokens["bytes"]), is_ordinary)


def verdict_of(first: IdMap, second: IdMap) -> Verdict:
    first, second = first.padded(len(second.codes)), second.padded(len(first.codes))
    in_first, in_second = first.codes != NO_TOKEN, second.codes != NO_TOKEN
    differs = in_first & in_second & (first.codes != second.codes)
    if differs.any():
        is_ordinary = first.is_ordinary & second.is_ordinary
        # A small vocabulary may lie wholly among another's special ids.
        keeps_none = first.is_ordinary.any() and second.is_ordinary.any() and not is_ordinary.any()
        return "incompatible" if keeps_none or (differs & is_ordinary).any() else "relabelled"
    gains = (in_second & ~in_first).any()
    if (in_first & ~in_second).any():
        return "incompatible" if gains else "reduced"
    return "extended" if gains else "same"


def count_shared(first: IdMap, second: IdMap) -> int:
    """Return how many tokens two vocabularies have in common, at any id; duplicate tokens are paired one to one."""
    counts = [np.bincount(side.codes[side.codes >= 0], minlength=len(first.codes)) for side in (first, second)]
    return int(np.minimum(*counts).sum())
