"""A test of whether embedding weights were trained with a given tokenizer.

If they were, "twin" tokens such as ` cat` and ` Cat` have similar embedding rows.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from vocabdb.weights.results import Band, Fit, Verdict
from vocabdb_ingest import Matrix, Rows, Tokenizer

_FEWEST_PAIRS = 20  # in a band
_NARROWEST = 32
_FITS, _MISSES = 0.3, 0.2  # shares of tokens that find their twin; chance gives 0.016
_CHANCE_RANK = 0.72  # by chance a twin is nearer than half of the other rows; among rare tokens, than nine tenths
_RANDOM_SPREAD = 1.15  # of cosines, times the root of the width. Random rows have 1, and trained ones 1.25 or more.
_HUDDLED = 0.3  # rows that were never told apart lie this much closer together than the rest
BANDS = 16
PAIRS = 32  # of a band
_APART = 16  # least distance in ids: a closer pair would still land on related tokens after a small shift
# Two characters make a word where a script has thousands, and are too few elsewhere.
_WORD = regex.compile(r" ?(?:[\p{L}\p{M}]{3,}|[\p{Han}\p{Hangul}]{2})")
Pair = tuple[int, int]


@dataclass(frozen=True)
class Twins:
    """Pairs of ids of similar tokens, such as ` cat` and ` Cat`, sampled for the id range `first` to `last`.

    The higher id of a pair lies in the range. The lower one does too, where there are enough such pairs.
    """

    first: int
    last: int
    pairs: list[Pair]


def twins_by_band(tokenizer: Tokenizer, rows: int) -> list[Twins]:
    table = tokenizer.used_tokens
    end = min(rows, tokenizer.highest_id + 1)
    tokens = zip(*(table[column].to_pylist() for column in ("text", "id", "kind")), strict=True)
    words = {
        text: i
        for text, i, kind in tokens
        if kind == "normal" and i < end and text and _WORD.fullmatch(text.rstrip(" "))
    }
    ranked = list(_ranked_pairs(words))
    random.Random(0).shuffle(ranked)
    count = max(1, min(BANDS, len(ranked) // (4 * PAIRS)))
    size = max(1, -(-end // count))
    by_band: list[list[Pair]] = [[] for _ in range(count)]
    for _, pair in sorted(ranked, key=lambda each: (each[1][0] // size != each[1][1] // size, each[0])):
        by_band[pair[1] // size].append(pair)
    return [Twins(n * size, min(end, (n + 1) * size) - 1, _disjoint(pairs)) for n, pairs in enumerate(by_band)]


def _ranked_pairs(words: dict[str, int]) -> Iterator[tuple[int, Pair]]:
    """Yield (rank, pair of ids) for `words` that differ only in case, a space or the last letter.

    A lower rank means that the two are more surely related.
    """
    for text, token_id in words.items():
        word = text.strip(" ")
        is_long = len(word) >= 5
        is_cased = word.lower() != word
        twins = [(0 + (not is_long), text.lower())] if is_cased else []
        twins += [(2 + 2 * (not is_long), word)] if word != text else []
        twins += [(3 + 2 * (not is_long) + (word == text), text.replace(word, word[:-1]))]
        for rank, twin in twins:
            if abs(words.get(twin, token_id) - token_id) >= _APART:
                yield rank, (min(token_id, words[twin]), max(token_id, words[twin]))


def _disjoint(pairs: list[Pair]) -> list[Pair]:
    kept: list[Pair] = []
    used: set[int] = set()
    for pair in pairs:
        if len(kept) < PAIRS and used.isdisjoint(pair):
            kept.append(pair)
            used.update(pair)
    return kept


@dataclass(frozen=True)
class _Sample:
    """Statistics of the embedding rows of similar-word pairs (` cat`, ` Cat`) from one range of ids.

    `hits` says for each pair what share of its two tokens have the other as their nearest row: 0, 0.5 or 1.
    """

    hits: NDArray[np.float64]
    rank: float
    spread: float
    radius: float


def unit(rows: Rows) -> Rows:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30), np.float32)


def finite(rows: Rows) -> Rows:
    """Return the embedding `rows`, zeroing any that holds NaN, infinity or a number too large to come from training."""
    return np.where((np.abs(rows) < 1e15).all(axis=1, keepdims=True), rows, np.float32(0))


def ids_in(bands: Sequence[Twins]) -> list[int]:
    return [token_id for band in bands if len(band.pairs) >= _FEWEST_PAIRS for pair in band.pairs for token_id in pair]


def fit_of(twins: Sequence[Twins], matrix: Matrix) -> Fit:
    if matrix.width < _NARROWEST:
        return Fit("unknown", f"Rows that are {matrix.width} wide are too narrow to tell tokens apart.")
    samples = [_sample(finite(matrix.rows(ids))) if (ids := ids_in([band])) else None for band in twins]
    if not any(samples):
        return Fit("unknown", "The vocabulary has too few twin tokens, such as ' cat' and ' Cat', to tell.")
    radius = max(sample.radius for sample in samples if sample)
    bands = [_band(band, sample, radius) for band, sample in zip(twins, samples, strict=True)]
    judged = [band for band in bands if band.fit is not None]
    trained = [band for band in judged if band.is_trained]
    share = round(float(np.mean([band.fit or 0 for band in trained or judged])), 3)
    if not trained:
        return Fit("unknown", "The rows look untrained, so no tokenizer would fit them.", share, bands=bands)
    if all(band.verdict != "wrong" for band in bands):
        return _not_wrong(bands, trained, share)
    return _wrong(bands, share, _first_wrong_id(twins, samples, bands))


def _not_wrong(bands: list[Band], trained: list[Band], share: float) -> Fit:
    words = f"{share:.0%} of the sampled tokens lie nearest to their twin, as ' cat' to ' Cat'"
    if sum(band.verdict == "fits" for band in trained) * 2 > len(trained):
        return Fit("fits", f"{words}.", share, bands=bands)
    return Fit("unknown", f"Only {words}, which proves neither a match nor a mismatch.", share, bands=bands)


def _wrong(bands: list[Band], share: float, breaks_at: int | None) -> Fit:
    wrong = [band for band in bands if band.verdict == "wrong"]
    if all(band.verdict != "fits" for band in bands):
        reason = f"The rows are trained, but only {share:.0%} of the sampled tokens lie nearest to their twin, "
        reason += "as ' cat' to ' Cat'."
        return Fit("wrong", reason, share, bands=bands)
    start = wrong[0].first if breaks_at is None else breaks_at
    reason = f"Some ids fit, but from about {start:,} to {wrong[-1].last:,} there are rows of other tokens."
    return Fit("wrong", reason, share, breaks_at, bands)


def _sample(rows: Rows) -> _Sample:
    centred = rows - rows.mean(axis=0)
    scaled = centred / np.maximum(centred.std(axis=0), 1e-30)
    count, width = rows.shape
    spread = (unit(scaled) @ unit(scaled).T)[np.triu_indices(count, 1)].std() * np.sqrt(width)
    # The strongest direction tells how rare a token is, and would pair rare ones with each other.
    strongest = np.linalg.svd(scaled, full_matrices=False)[2][:1]
    plain = unit(scaled - scaled @ strongest.T @ strongest)
    cosines = plain @ plain.T
    np.fill_diagonal(cosines, -2)
    as_near = (cosines >= cosines[np.arange(count), np.arange(count) ^ 1][:, None]).sum(axis=1) - 1
    radius = np.median(np.linalg.norm(rows - np.median(rows, axis=0), axis=1))
    hits = (as_near == 0).reshape(-1, 2).mean(axis=1)
    return _Sample(hits, float(1 - as_near.mean() / (count - 2)), float(spread), float(radius))


def _band(twins: Twins, sample: _Sample | None, widest: float) -> Band:
    if sample is None:
        return Band(twins.first, twins.last, "unknown", len(twins.pairs))
    share = float(sample.hits.mean())
    is_trained = share >= _FITS or (sample.spread > _RANDOM_SPREAD and sample.radius > widest * _HUDDLED)
    is_chance = is_trained and share <= _MISSES and sample.rank < _CHANCE_RANK
    verdict: Verdict = "fits" if share >= _FITS else "wrong" if is_chance else "unknown"
    return Band(twins.first, twins.last, verdict, len(twins.pairs), round(share, 3), is_trained)


def _first_wrong_id(twins: Sequence[Twins], samples: Sequence[_Sample | None], bands: list[Band]) -> int | None:
    """Estimate the id from which the tokenizer no longer matches the embedding; None if no earlier range matches.

    It is the point that best separates pairs like ` cat` and ` Cat` whose rows are close from pairs whose rows are not.
    """
    end = next(position for position, band in enumerate(bands) if band.verdict == "wrong") + 1
    if all(band.verdict != "fits" for band in bands[:end]):
        return None
    sampled = ((band, sample) for band, sample in zip(twins[:end], samples, strict=False) if sample)
    pairs = sorted((pair[1], hit) for band, s in sampled for pair, hit in zip(band.pairs, s.hits, strict=True))
    last_good = int(np.argmax(np.cumsum([hit - _FITS for _, hit in pairs])))
    return pairs[min(last_good + 1, len(pairs) - 1)][0]
