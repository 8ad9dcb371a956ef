"""The encoding of a batch of training sequences into token ids and a loss mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vocabdb.datasets.audit.rendering import Rendered
from vocabdb.datasets.rows import Row
from vocabdb.datasets.shapes import Sample
from vocabdb.encode.alignment import Aligner
from vocabdb.encode.engines import Encoder
from vocabdb.loaders.protocol import BosAndEos

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Batch:
    """A batch of encoded training sequences (`samples`), each with its data set row and its rendered text.

    `ids` and the loss mask `loss` are flat arrays, in which sample n runs from `offsets[n]` up to `offsets[n + 1]`.
    Samples that failed to render are not included.
    """

    rows: list[Row]
    samples: list[Sample]
    rendered: list[Rendered]
    ids: NDArray[np.int32]
    offsets: Integers
    loss: Flags

    @cached_property
    def texts(self) -> list[str]:
        return [each.text for each in self.rendered]

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def loss_counts(self) -> Integers:
        return self.counts_of(self.loss)

    def counts_of(self, flags: Flags, within: int | None = None) -> Integers:
        """Count the tokens that are True in `flags` for each sample, or only among its first `within` tokens."""
        before = np.concatenate([[0], np.cumsum(flags)])
        starts = self.offsets[:-1]
        ends = self.offsets[1:]
        return np.asarray(before[ends if within is None else np.minimum(ends, starts + within)] - before[starts])

    def ids_of(self, sample: int) -> list[int]:
        return list(self.ids[self.offsets[sample] : self.offsets[sample + 1]].tolist())


class BatchEncoder:
    """The encoder that turns many rendered training samples at once into token ids and a loss mask.

    A plain text gets the BOS and EOS of `bos_and_eos`. A chat gets them from its template.
    """

    def __init__(self, encoder: Encoder, bos_and_eos: BosAndEos, response_template: str | None) -> None:
        self.encoder, self.bos_and_eos = encoder, bos_and_eos
        self.response_ids = encoder.encode(response_template) if response_template else []
        self.aligner = Aligner(encoder.tokenizer)

    def encode(self, rows: list[Row], samples: list[Sample], rendered: list[Rendered]) -> Batch:
        found = self.encoder.encode_batch([each.text for each in rendered])
        ids = found.values.to_numpy()
        offsets = found.offsets.to_numpy()
        loss = np.zeros(len(ids), np.bool_) if self.response_ids else self._loss_in_spans(rendered, ids, offsets)
        ids, offsets, loss = self._wrapped(samples, ids, offsets, loss)
        return Batch(
            rows, samples, rendered, ids, offsets, self._after_response(ids, offsets) if self.response_ids else loss
        )

    def _wrapped(
        self, samples: Sequence[Sample], ids: NDArray[np.int32], offsets: Integers, loss: Flags
    ) -> tuple[NDArray[np.int32], Integers, Flags]:
        (before, after) = self.bos_and_eos
        is_plain = np.array([sample.chat is None for sample in samples], np.bool_)
        if not (before or after) or not is_plain.any():
            return ids, offsets, loss
        plain = np.flatnonzero(is_plain)
        places = np.column_stack([offsets[plain]] * len(before) + [offsets[plain + 1]] * len(after)).ravel()
        is_whole = [samples[n].start == 0 for n in plain.tolist()]
        has_answer = [not samples[n].is_prompt for n in plain.tolist()]
        learned = np.column_stack([is_whole] * len(before) + [has_answer] * len(after)).ravel()
        grown = offsets + np.concatenate([[0], np.cumsum(is_plain)]) * (len(before) + len(after))
        return np.insert(ids, places, np.tile(before + after, len(plain))), grown, np.insert(loss, places, learned)

    def _after_response(self, ids: NDArray[np.int32], offsets: Integers) -> Flags:
        """Return the loss mask that a response template gives, as in trainers' collators.

        In each sample, loss is on all the tokens after the last occurrence of the response template's ids.
        """
        starts = np.full(len(offsets) - 1, -1)
        ends = places_after(self.response_ids, ids, offsets)
        starts[np.searchsorted(offsets, ends) - 1] = ends
        return _covered(starts[starts >= 0], offsets[1:][starts >= 0], len(ids))

    def _loss_in_spans(self, rendered: Sequence[Rendered], ids: NDArray[np.int32], offsets: Integers) -> Flags:
        spans = [[(start, end) for start, end in each.spans if start < end] for each in rendered]
        found = self.aligner.token_spans([each.text for each in rendered], spans, ids, offsets.tolist())
        return _covered(found[:, 0], found[:, 1], len(ids))


def places_after(wanted: Sequence[int], ids: NDArray[np.int32], offsets: Integers) -> Integers:
    """Return the index in `ids` just past each occurrence of the id sequence `wanted` that lies within one sample."""
    places = np.flatnonzero(ids[: max(0, len(ids) - len(wanted) + 1)] == wanted[0])
    for step, token_id in enumerate(wanted[1:], 1):
        places = places[ids[places + step] == token_id]
    return places[places + len(wanted) <= offsets[np.searchsorted(offsets, places, "right")]] + len(wanted)


def _covered(starts: Integers, stops: Integers, length: int) -> Flags:
    depth = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(depth[:length]) > 0
