"""Explains how one token of an encoded text came about: the normalizer, the pre-tokenizer and the merges."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import pyarrow as pa

from vocabdb.encode.alignment import ends_in
from vocabdb.encode.engines import Encoder
from vocabdb.encode.spelled import rows_for
from vocabdb.errors import UsageError
from vocabdb.inspect.merging import Retraced, retrace
from vocabdb_ingest import METASPACE, Tokenizer, from_byte_level

Row = dict[str, Any]
_NEIGHBOURS = 6  # on each side, at most
_KINDS = {
    "special": "It is a special token, which is matched whole, before any merge.",
    "added": "It is an added token, which is matched whole, before any merge.",
    "byte": "No token holds this character, so it falls back to a token for each of its bytes.",
    "unknown": "No token holds this text, so it becomes the unknown token.",
}
_UNMERGED = "It is a single character or byte, and no merge joins it to a neighbour."
_ALGORITHMS = {
    "Unigram": "Unigram has no merges. Of all the ways to cut the text, it takes the one with the highest total score.",
    "WordPiece": "WordPiece has no merges. From the left, it takes the longest token that fits the word.",
    "LongestMatch": "There are no merges. From the left, it takes the longest token that fits.",
}


@dataclass(frozen=True)
class Merge:
    """One BPE merge within a word, which joins `left` and `right`.

    `pieces` are the word after this merge, and the new one is at `place`. `label` is the merge's rank or, for a format
    that lists no merges, the new token's id.
    """

    label: str
    left: bytes
    right: bytes
    place: int
    pieces: list[bytes]


@dataclass(frozen=True)
class Why:
    """The explanation of how one token of an encoded text came about.

    `normalized` is the normalizer's output for the text between the nearest added tokens, or None without a normalizer.
    `pre_tokens` is the pre-tokenizer's output, and `pre_token` the index of the one that holds the token.

    `word` is the token with its neighbours, up to a space or the edge of the pre-token. For BPE, `merges` build that
    word in order; for Unigram, `scores` has the score of each of its tokens.
    """

    model: str
    id: int
    bytes: builtins.bytes
    kind: str
    reason: str
    normalized: str | None = None
    pre_tokens: list[str] = field(default_factory=list)
    pre_token: int | None = None
    word: list[builtins.bytes] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)


def why_of(model: str, encoder: Encoder, text: str, ids: list[int], position: int) -> Why:
    if not 0 <= position < len(ids):
        raise UsageError(f"{model} gives this text {len(ids)} tokens, so none has the position {position}")
    rows = rows_for(encoder.tokenizer, ids)
    own = rows[position]
    why = Why(model, ids[position], own["bytes"], own["kind"], _KINDS.get(own["kind"], ""))
    if own["kind"] in ("special", "added"):
        return why
    words, spans = _pre_tokens(encoder, text, rows)
    number = next((number for number, span in enumerate(spans) if position in span), None)
    why = replace(why, normalized=_normalized(encoder, text, rows, position), pre_tokens=words, pre_token=number)
    if why.reason:
        return why
    word = _word_at(rows, position, range(len(rows)) if number is None else spans[number])
    return _with_model(replace(why, word=[row["bytes"] for row in word]), encoder.tokenizer, word)


def _pre_tokens(encoder: Encoder, text: str, rows: list[Row]) -> tuple[list[str], list[range]]:
    parts = encoder.pre_tokens(text)
    ends = list(accumulate(count for _, count in parts))
    if ends[-1:] != [len(rows)]:
        return [], []
    spans = [range(end - count, end) for end, (_, count) in zip(ends, parts, strict=True)]
    if not encoder.tokenizer.scheme.byte_level:
        return [word for word, _ in parts], spans
    return [b"".join(rows[i]["bytes"] for i in span).decode(errors="replace") for span in spans], spans


def _normalized(encoder: Encoder, text: str, rows: list[Row], position: int) -> str | None:
    ends = [0, *ends_in(text, [row["bytes"] for row in rows], [row["kind"] for row in rows])]
    added = [index for index, row in enumerate(rows) if row["kind"] in ("special", "added")]
    start = max((ends[index + 1] for index in added if index < position), default=0)
    end = min((ends[index] for index in added if index > position), default=len(text))
    texts = [pieces[0] for stage, pieces in encoder.steps(text[start:end]) if stage.startswith("normalizer")]
    return texts[-1] if texts else None


def _word_at(rows: list[Row], position: int, span: range) -> list[Row]:
    """Return the token at `position` with its neighbours in the same word, as the stretch on which to replay BPE.

    No merge crossed the edge of a token, so any run of whole tokens can be merged again on its own.
    """

    def is_joined(left: int) -> bool:
        is_plain = all(i in span and rows[i]["kind"] == "normal" for i in (left, left + 1))
        return is_plain and not rows[left + 1]["bytes"][:1].isspace()

    first = last = position
    while position - first < _NEIGHBOURS and is_joined(first - 1):
        first -= 1
    while last - position < _NEIGHBOURS and is_joined(last):
        last += 1
    return rows[first : last + 1]


def _with_model(why: Why, tokenizer: Tokenizer, word: list[Row]) -> Why:
    if tokenizer.algorithm != "BPE":
        reason = _ALGORITHMS.get(tokenizer.algorithm, "There are no merges. Each pre-token is looked up whole.")
        scores = [row["score"] or 0.0 for row in word] if tokenizer.algorithm == "Unigram" else []
        return replace(why, reason=reason, scores=scores)
    retraced = retrace(tokenizer, word)
    if not retraced.is_exact:
        is_whole = tokenizer.pipeline.model.config.get("ignore_merges") and len(word) == 1
        whole = "The whole pre-token is a token, which is taken without running the merges."
        return replace(why, reason=whole if is_whole else "The merges of this word could not be retraced.")
    merges = _merges(retraced, _bytes_in(tokenizer))
    ending = ", until no merge fits" if len(word) > 1 else ""
    reason = f"Neighbours are joined, {retraced.order} first{ending}."
    return replace(why, merges=merges, reason=reason if merges else _UNMERGED)


def _merges(retraced: Retraced, to_bytes: Callable[[str], bytes]) -> list[Merge]:
    merges = []
    for place, nodes in retraced.rounds:
        left, right = (to_bytes(part.piece) for part in nodes[place].parts)
        merges.append(Merge(nodes[place].label, left, right, place, [to_bytes(node.piece) for node in nodes]))
    return merges


def _bytes_in(tokenizer: Tokenizer) -> Callable[[str], bytes]:
    if tokenizer.scheme.raw:
        return lambda piece: piece.encode("latin-1")
    if tokenizer.scheme.byte_level:
        return lambda piece: bytes(from_byte_level(pa.array([piece]))[0].as_py())
    return lambda piece: piece.replace(METASPACE, " ").encode()
