"""The running token counts of an audit: by row, by sequence length and by token id."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vocabdb.datasets.audit.batch import Batch, Integers
from vocabdb.datasets.audit.results import Bucket, DataFinding
from vocabdb.datasets.rows import Row
from vocabdb_ingest import Tokenizer

PERCENTILES = (50, 90, 95, 99)
_MOST_BUCKETS = 12


class Tally:
    """The running token counts of an audit, to which each encoded batch is added."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.by_id, self._with_loss = np.zeros((2, tokenizer.tokens["id"][-1].as_py() + 1), np.int64)
        self.by_length: Counter[int] = Counter()
        self.shapes: Counter[str] = Counter()
        self.first_rows: dict[str, int] = {}
        self._rows: list[NDArray[np.int32]] = [np.zeros((4, 0), np.int32)]  # lines, tokens, longest, loss tokens

    def add(self, rows: Sequence[Row], batch: Batch) -> None:
        self.by_id += np.bincount(batch.ids, minlength=len(self.by_id))
        self._with_loss += np.bincount(batch.ids[batch.loss], minlength=len(self.by_id))
        self.by_length.update(batch.lengths.tolist())
        self.shapes.update(row.shape for row in rows if row.shape)
        for row in rows:
            self.first_rows.setdefault(row.file, row.number)
        owners = np.array([row.number - rows[0].number for row in batch.rows], np.int64)
        columns = np.zeros((4, len(rows)), np.int32)
        columns[0] = [row.line or 0 for row in rows]
        np.add.at(columns[1], owners, batch.lengths)
        np.maximum.at(columns[2], owners, batch.lengths)
        np.add.at(columns[3], owners, batch.loss_counts)
        self._rows.append(columns)

    @property
    def loss_tokens(self) -> int:
        return int(self._with_loss.sum())

    def tokens_past(self, limit: int | None) -> int:
        return sum((length - limit) * count for length, count in self.by_length.items() if limit and length > limit)

    def percentiles(self) -> dict[str, int]:
        """Return the percentiles of sequence length: "p90" is the least length that 90% of sequences do not exceed."""
        lengths = sorted(self.by_length)
        reached = np.cumsum([self.by_length[length] for length in lengths]) * 100
        return {f"p{p}": lengths[np.searchsorted(reached, p * self.by_length.total())] for p in PERCENTILES if lengths}

    def histogram(self) -> list[Bucket]:
        """Return the histogram of sequence lengths. Each bar ends at a power of two, as maximum lengths usually do."""
        if not self.by_length:
            return []
        low, high = (max(0, length - 1).bit_length() for length in (min(self.by_length), max(self.by_length)))
        ends = [1 << power for power in range(max(low, high + 1 - _MOST_BUCKETS), high + 1)]
        spans = [(first + 1, last) for first, last in pairwise([min(self.by_length) - 1, *ends])]
        return [Bucket(a, b, sum(n for length, n in self.by_length.items() if a <= length <= b)) for a, b in spans]

    def per_row(self, findings: Sequence[DataFinding]) -> pa.Table:
        lines, tokens, longest, loss = np.concatenate(self._rows, axis=1)
        numbers = np.arange(1, len(lines) + 1, dtype=np.int32)
        marks = np.zeros(len(lines), np.int32)
        for bit, found in enumerate(findings):
            marks[np.array(found.rows, np.int64) - 1] |= 1 << bit
        sets, chosen = np.unique(marks, return_inverse=True)
        names = [" ".join(each.rule for bit, each in enumerate(findings) if mark >> bit & 1) for mark in sets]
        files = np.searchsorted([*self.first_rows.values()], numbers, "right") - 1
        columns = {
            "row": numbers,
            "file": _coded(files, [*self.first_rows]),
            "line": pa.array(lines, mask=lines == 0),
            "tokens": tokens,
            "longest": longest,
            "loss_tokens": loss,
            "findings": _coded(chosen, names),
        }
        return pa.table(columns)

    def token_counts(self) -> pa.Table:
        """Return a table of every token with its count in the data set and its count with loss, the commonest first."""
        tokens = self._tokenizer.used_tokens.select(["id", "token", "bytes", "text", "kind"])
        ids = tokens["id"].to_numpy()
        counted = tokens.append_column("count", pa.array(self.by_id[ids]))
        counted = counted.append_column("loss_count", pa.array(self._with_loss[ids]))
        return counted.sort_by([("count", "descending"), ("id", "ascending")])


def _coded(codes: Integers, names: list[str]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(names, pa.string()))
