"""Detection of tokens whose embeddings look untrained, after Land and Bartolo, "Fishing for Magikarp" (2024).

Training pushes the output rows of all tokens that never occur in the same direction, so those rows end up alike.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from vocabdb.weights.fit import finite, unit
from vocabdb.weights.results import BLANK, NOT_A_NUMBER, SPARE_NAME, Suspect
from vocabdb_ingest import NEVER_IN_UTF_8, Embeddings, Matrix, Rows, Tokenizer

SAMPLED = 256  # rows that stand for the trained ones
UNUSED_TRIED = 32  # rows of each kind
_SUSPECT = 0.6
_LARGEST_SHARE = 0.02  # of the vocabulary, for rows that are only near the unused ones
_ALIKE = 0.2
_REACHES = (0.005, 0.1)
_NEAR = "its row is near the unused rows"
_BLANK, _AVERAGE = 0.02, 0.2  # of a usual row's length
_RANDOM_ENERGY = 1.3  # a random row has 1 in the directions that trained rows take
_IDLE = "special tokens whose rows are alike"  # some of them are in use, so all are judged
_UNUSED_BYTES = [bytes([byte]) for byte in NEVER_IN_UTF_8]


@dataclass(frozen=True)
class UnusedRowBaseline:
    """A detector of untrained tokens, calibrated on samples of one model's trained and unused embedding rows.

    `unused_are` says in words which rows were taken as unused, such as "reserved tokens".
    """

    embeddings: Embeddings
    tokenizer: Tokenizer
    sample: Rows
    input_length: float
    unused_ids: Collection[int] = ()
    unused: Rows | None = None
    unused_are: str = ""
    reach: float = 0  # within this distance, a row cannot be told from the unused ones

    @classmethod
    def of(cls, embeddings: Embeddings, tokenizer: Tokenizer) -> "UnusedRowBaseline":
        ordinary = tokenizer.vocabulary.table["id"].to_numpy()
        ordinary = ordinary[ordinary < len(embeddings.output)]
        ids = ordinary[:: max(1, len(ordinary) // SAMPLED)].tolist()
        sample = finite(embeddings.output.rows(ids))
        is_tied = embeddings.input is embeddings.output
        length = _usual_length(sample if is_tied else finite(embeddings.input.rows(ids)))
        for name, group in _unused_groups(tokenizer, len(embeddings.output)):
            if shared := _shared_direction(group, embeddings.output, sample):
                return cls(
                    embeddings, tokenizer, sample, length, {*group} if name != _IDLE else (), shared[0], name, shared[1]
                )
        return cls(embeddings, tokenizer, sample, length)

    def among(self, ids: Sequence[int]) -> list[Suspect]:
        within = [token_id for token_id in ids if token_id < len(self.embeddings.output)]
        found = dict(self._odd(within, self.embeddings.output.rows(within)))
        return self._named(found | self._blank_in_any_table(ids))

    def blank_among(self, ids: Sequence[int]) -> list[Suspect]:
        """Return the tokens among `ids` whose embedding rows are blank: nearly zero, NaN or infinite.

        This test needs no unused rows to compare with, only that the ordinary rows are not blank too.
        """
        return self._named(self._blank_in_any_table(ids))

    def _blank_in_any_table(self, ids: Sequence[int]) -> dict[int, tuple[float, str]]:
        tables = self.embeddings
        found: dict[int, tuple[float, str]] = {}
        places: list[tuple[Matrix | None, int, float]] = (
            [(tables.output, 0, _usual_length(self.sample))] if tables.output is not tables.input else []
        )
        places += [(tables.input, 0, self.input_length), (tables.additional, len(tables.input), self.input_length)]
        for matrix, first, usual in places:
            within = [token_id for token_id in ids if matrix and first <= token_id < first + len(matrix)]
            found |= dict(self._blank(within, matrix.rows([i - first for i in within]), usual)) if matrix else {}
        return found

    def scan(self) -> list[Suspect]:
        """Scan the whole embedding, and return the tokens that look untrained, the clearest cases first."""
        found: dict[int, tuple[float, str]] = {}
        for ids, rows in _blocks(self.embeddings.output):
            found |= self._odd(ids, rows)
        for ids, rows in _blocks(self.embeddings.input) if self.embeddings.input is not self.embeddings.output else ():
            found |= self._blank(ids, rows, self.input_length)
        suspects = [suspect for suspect in self._named(found) if suspect.id not in self.unused_ids]
        most = self.tokenizer.size * _LARGEST_SHARE
        return [each for position, each in enumerate(suspects) if position < most or each.is_untrained]

    def _named(self, found: dict[int, tuple[float, str]]) -> list[Suspect]:
        names = self.tokenizer.rows_at(found)
        fillers = {t.id for t in self.tokenizer.layer if t.is_filler}
        ordered = sorted(names.keys() - fillers, key=lambda token_id: (found[token_id][0], token_id))
        return [
            Suspect(i, names[i]["token"], round(found[i][0], 4), found[i][1], found[i][1] != _NEAR) for i in ordered
        ]

    def _blank(self, ids: Sequence[int], rows: Rows, usual: float) -> Iterator[tuple[int, tuple[float, str]]]:
        for position in np.flatnonzero(np.linalg.norm(finite(rows), axis=1) <= usual * _BLANK).tolist():
            is_number = np.isfinite(rows[position]).all()
            yield ids[position], (0.0, BLANK if is_number else NOT_A_NUMBER)

    def _odd(self, ids: Sequence[int], rows: Rows) -> Iterator[tuple[int, tuple[float, str]]]:
        """Yield (id, (distance from unused rows, reason)) for each of the embedding `rows` that looks untrained.

        An id may be yielded several times; its last reason is the surest.
        """
        mean = self.sample.mean(axis=0)
        centred = finite(rows) - mean
        distances = np.maximum(0, 1 - unit(centred) @ self.unused) if self.unused is not None else np.ones(len(rows))
        for position in np.flatnonzero(distances < _SUSPECT).tolist():
            distance = float(distances[position])
            yield ids[position], (distance, "its row is like the unused rows" if distance < self.reach else _NEAR)
        for position in (each for each in self._random(ids, rows) if distances[each] >= self.reach):
            yield ids[position], (0.0, "its row is still random")
        is_average = np.linalg.norm(centred, axis=1) < _usual_length(self.sample - mean) * _AVERAGE
        for position in np.flatnonzero(is_average).tolist():
            yield ids[position], (0.0, "its row is the average of the others")
        yield from self._blank(ids, rows, _usual_length(self.sample))

    def _random(self, ids: Sequence[int], rows: Rows) -> list[int]:
        """Return the positions in `ids` of the tokens whose embedding `rows` still look randomly initialised.

        Only tokens that were added after the vocabulary was trained are tested.
        """
        later = {token.id for token in self.tokenizer.added_tokens if not token.in_model}
        positions = [position for position, token_id in enumerate(ids) if token_id in later]
        directions = unit(self.sample - self.sample.mean(axis=0))
        energy = ((unit(finite(rows[positions])) @ directions.T) ** 2).mean(axis=1) * rows.shape[1]
        return [position for position, each in zip(positions, energy, strict=True) if each < _RANDOM_ENERGY]


def _usual_length(rows: Rows) -> float:
    return float(np.median(np.linalg.norm(rows, axis=1)))


def _blocks(matrix: Matrix) -> Iterator[tuple[range, Rows]]:
    first = 0
    for rows in matrix.blocks():
        yield range(first, first + len(rows)), rows
        first += len(rows)


def _unused_groups(tokenizer: Tokenizer, rows: int) -> Iterator[tuple[str, list[int]]]:
    """Yield (description, ids) for each group of embedding rows that training should not have used, surest first."""
    tokens = tokenizer.tokens
    groups = {
        "bytes that UTF-8 never holds": tokens.filter(pc.field("bytes").isin(_UNUSED_BYTES))["id"].to_pylist(),
        "rows that have no token": range(tokenizer.highest_id + 1, rows),
        "reserved tokens": [token.id for token in tokenizer.layer if SPARE_NAME.fullmatch(token.token)],
        _IDLE: [token.id for token in tokenizer.layer if token.kind == "special"],
    }
    return ((name, [token_id for token_id in ids if token_id < rows]) for name, ids in groups.items())


def _shared_direction(ids: list[int], matrix: Matrix, sample: Rows) -> tuple[Rows, float] | None:
    """Return (the direction shared by the embedding rows at `ids`, the cosine distance that still counts as alike).

    Return None unless most of the rows are alike, since padding rows that were added after training are blank or
    random.
    """
    rows = finite(matrix.rows(ids[-UNUSED_TRIED:]))
    directions = unit(rows[np.linalg.norm(rows, axis=1) > _usual_length(sample) * _BLANK] - sample.mean(axis=0))
    if len(directions) < 3 or np.median(1 - (directions @ directions.T)[np.triu_indices(len(directions), 1)]) > _ALIKE:
        return None
    direction = unit(np.median(directions, axis=0))
    # Keep the distance small: a short fine-tune moves a chat token's row only a little, yet the token works.
    return direction, float(np.clip(4 * np.median(1 - directions @ direction), *_REACHES))
