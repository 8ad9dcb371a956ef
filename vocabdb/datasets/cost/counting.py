"""The counting of the tokens that texts take under one tokenizer, for `cost`."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from vocabdb.datasets.cost.cutting import Cutter, Piece
from vocabdb.datasets.cost.results import Cost
from vocabdb.datasets.cost.texts import Text
from vocabdb.datasets.losses import Losses
from vocabdb.encode.bulk import bulk_encoder
from vocabdb.encode.engines import Encoder
from vocabdb_ingest import Tokenizer

_BATCH = 256_000  # characters
Column = list[tuple[int, Cost]]  # for each text: the bytes that the tokenizer fails to keep, and the cost


def column_of(
    texts: Sequence[Text], tokenizer: Tokenizer, cores: int = 1, advance: Callable[[int], None] | None = None
) -> Column:
    """Count the tokens of `texts` under `tokenizer`. Return, for each text, the bytes it fails to keep and the `Cost`.

    `advance` is called with the number of characters after each batch, to report progress.
    """
    sample = [piece for text in texts for piece in text.sample]
    encoder = bulk_encoder(tokenizer, sample, sum(text.size for text in texts))
    cores = cores if encoder.gains_from_threads else 1
    cutter, losses, column = Cutter(encoder, encoder.best_length), Losses(encoder), Column()
    for text in texts:
        tokens = unknown = 0
        for more, more_unknown, characters in _counts(_batches(text, cutter), encoder, losses.unknown_id, cores):
            tokens, unknown = tokens + more, unknown + more_unknown
            if advance:
                advance(characters)
        (lost, hidden), first = losses.of(text.characters, text.extra_spaces), column[0][1].tokens if column else tokens
        density, ratio = (round(a / b, 3) if b else None for a, b in ((text.size, tokens), (tokens, first)))
        cost = Cost(text.file.name, "", tokens, text.size, unknown, lost, density, ratio)
        column.append((lost + max(unknown, hidden), cost))
    return column


def _batches(text: Text, cutter: Cutter) -> Iterator[list[Piece]]:
    if text.shapes:
        return ([Piece(field, 0) for field in fields] for fields in text.fields())
    pieces = cutter.pieces(text.blocks())
    return iter(lambda: list(islice(pieces, _BATCH // cutter.piece)), [])


def _counts(
    batches: Iterator[list[Piece]], encoder: Encoder, unknown_id: int | None, cores: int
) -> Iterator[tuple[int, int, int]]:
    """Encode each batch, and yield its numbers of tokens, of unknown tokens and of characters.

    The tokenizer libraries release the GIL, so the batches are spread over `cores` threads.
    """

    def counted(batch: list[Piece]) -> tuple[int, int, int]:
        found, skipped = (
            encoder.encode_batch([piece.text for piece in batch]),
            np.array([p.skipped for p in batch], int),
        )
        ids, offsets = found.values.to_numpy(), found.offsets.to_numpy()
        unknown = np.flatnonzero(ids == (-1 if unknown_id is None else unknown_id))
        owners = np.searchsorted(offsets, unknown, "right") - 1
        is_own = unknown >= offsets[owners] + skipped[owners]
        return len(ids) - int(skipped.sum()), int(is_own.sum()), sum(len(piece.text) for piece in batch)

    if cores == 1:  # memory that one thread frees is of no use to another
        yield from map(counted, batches)
        return
    with ThreadPoolExecutor(cores) as pool:
        waiting = deque(pool.submit(counted, batch) for batch in islice(batches, cores + 1))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(pool.submit(counted, batch) for batch in islice(batches, 1))
