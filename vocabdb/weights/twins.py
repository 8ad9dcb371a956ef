"""Finding "twin" tokens: pairs such as ` cat` and ` Cat`, whose embeddings are close in any trained model."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from vocabdb_ingest import Tokenizer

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
    table, end = tokenizer.used_tokens, min(rows, tokenizer.highest_id + 1)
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
        is_long, is_cased = len(word) >= 5, word.lower() != word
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
