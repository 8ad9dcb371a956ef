"""Aligns tokens with the text that they were encoded from: where each token ends, and which tokens a span covers."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vocabdb.encode.spelled import spelled as spelled_out
from vocabdb_ingest import Tokenizer

_NO_CHARACTER = b"\xff"
_UNKNOWN = _NO_CHARACTER.decode(errors="surrogateescape")
_ANCHOR = 3  # letters that must agree for the two to be in step again
_MOST_PUT_IN = 16
_MOST_DROPPED = 2000
Span = tuple[int, int]
Ids = NDArray[np.int32]
_WHITE = b" \t\r\n"
_IS_SOLID = ~np.isin(np.arange(256), [*_WHITE])


def ends_in(text: str, values: Sequence[bytes], kinds: Sequence[str]) -> list[int]:
    """Return the character offset in `text` at which each token ends, given the tokens' bytes (`values`) and `kinds`.

    A token that ends within a character gets that character's end. The offsets are exact where the tokens spell the
    text, and a best match where a normalizer changed it.
    """
    values = [_written(text, value, kind) for value, kind in zip(values, kinds, strict=True)]
    spelled = b"".join(values).decode(errors="surrogateescape")
    sizes = (len(character.encode(errors="surrogateescape")) for character in spelled)
    by_byte = [0, *(position for position, size in enumerate(sizes, 1) for _ in range(size))]
    learned = b"".join(value for value, kind in zip(values, kinds, strict=True) if kind == "normal")
    places = _places(spelled, text, is_lowered=learned == learned.lower())
    return [places[by_byte[end]] for end in accumulate(map(len, values))]


def covering(text: str, spans: Sequence[Span], values: Sequence[bytes], kinds: Sequence[str]) -> list[Span]:
    """Return the range of tokens that overlap each of the character `spans` of `text`."""
    ends = ends_in(text, values, kinds)
    # A token that ends within a character has no width of its own, and belongs to that character.
    starts = [min(start, end - 1) for start, end in pairwise([0, *ends])]
    return [(bisect_right(ends, start), bisect_left(starts, end)) for start, end in spans]


def _written(text: str, value: bytes, kind: str) -> bytes:
    """Return the bytes by which to match a token against `text`: normally the token's own, `value`.

    A special or unknown token whose name is not in the text, such as an added `<s>`, must not match the text's letters.
    """
    if kind not in ("special", "unknown") or value in text.encode():
        return value
    return _NO_CHARACTER if kind == "unknown" else b""


def _places(spelled: str, text: str, is_lowered: bool) -> list[int]:
    """Map each character offset in `spelled`, the tokens' joined text, to an offset in the original `text`."""
    if spelled.endswith(text) or text.startswith(spelled):
        lead = max(0, len(spelled) - len(text))
        return [max(0, position - lead) for position in range(len(spelled) + 1)]
    own, other = (_likeness(each, is_lowered) for each in (spelled, text))
    in_other = _matched("".join(own), "".join(other))
    in_text = [0, *(position for position, letters in enumerate(other, 1) for _ in letters)]
    return [in_text[in_other[end]] for end in accumulate(map(len, own), initial=0)]


def _likeness(text: str, is_lowered: bool) -> list[str]:
    """Return each character of `text` in a form for loose matching: NFKD, with any white space as a plain space.

    With `is_lowered`, the characters are also lower-cased.
    """
    letters = [" " if own.isspace() else unicodedata.normalize("NFKD", own) for own in text]
    return [own.lower() for own in letters] if is_lowered else letters


def _matched(spelled: str, text: str) -> list[int]:
    """Map each offset in `spelled`, the tokens' joined text, to one in `text`, matching greedily from the left.

    A general diff is slow on a text that repeats itself, and may skip whole repeats.
    """
    places = [0]
    at = 0
    while (done := len(places) - 1) < len(spelled):
        is_equal = spelled[done] == text[at : at + 1]
        put_in, dropped = (1, 1) if is_equal else _gap(spelled[done : done + 2 * _MOST_PUT_IN], text, at)
        places += [at + dropped * step // put_in for step in range(1, put_in + 1)]
        at += dropped
    return places


def _gap(spelled: str, text: str, at: int) -> tuple[int, int]:
    """Return how many characters to skip in the tokens' text (`spelled`) and in `text`, so that they match again."""
    if spelled[0] == " " or at == len(text):
        return 1, 0
    if text[at] == " " or unicodedata.combining(text[at]) or spelled[0] == text[at + 1 : at + 2]:
        return 0, 1
    gaps = [(len(spelled), len(text) - at)] if len(spelled) <= _MOST_PUT_IN else []
    for put_in in range(min(len(spelled), _MOST_PUT_IN)):
        ahead = spelled[put_in:].partition(_UNKNOWN)[0]
        letters = map(re.escape, ahead.replace(" ", "")[:_ANCHOR])
        anchor = re.compile(" *".join(["", *letters]) or " ")
        start = at + (put_in == 0 or spelled[0] == _UNKNOWN)
        if ahead and (found := anchor.search(text, start, at + _MOST_DROPPED)):
            gaps.append((put_in, found.start() - at))
    # Where most characters are dropped, no three survive side by side.
    alone = text.find(spelled[0], at, at + _MOST_DROPPED) - at
    best = min(gaps, key=sum, default=None)
    return (0, alone) if alone > 0 and (best is None or alone < best[1]) else best or (1, 1)


class Aligner:
    """A quick form of `covering` for many texts at once. It goes by bytes, unless a normalizer has changed a text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokens = tokenizer.tokens
        self._bytes = tokens["bytes"].combine_chunks().cast(pa.large_binary())
        self._row_of = np.zeros(tokens["id"][-1].as_py() + 1, np.int32)
        self._row_of[tokens["id"].to_numpy()] = np.arange(len(tokens))

    def token_spans(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]], ids: Ids, offsets: Sequence[int]
    ) -> NDArray[np.int64]:
        """Convert the character `spans` of `texts` into (start, end) index pairs in the flat token array `ids`.

        Text n has the ids from `offsets[n]` up to `offsets[n + 1]`. The pairs come in no particular order.
        """
        _, ends_buffer, spelled = self._bytes.take(self._row_of[ids]).buffers()
        ends = np.frombuffer(ends_buffer, np.int64, len(ids) + 1)
        firsts = ends[offsets].tolist()
        edges = list[int]()
        found = list[Span]()
        for n, (text, own) in enumerate(zip(texts, spans, strict=True)):
            if own == [(0, len(text))]:
                found.append((offsets[n], offsets[n + 1]))
            elif own and (within := _edges_in(spelled[firsts[n] : firsts[n + 1]].to_pybytes(), text, own)):
                edges += [firsts[n] + edge for edge in within]
            elif own:
                pairs = covering(
                    text, own, *spelled_out(self._tokenizer, ids[offsets[n] : offsets[n + 1]].tolist())[1:]
                )
                found += [(offsets[n] + start, offsets[n] + end) for start, end in pairs]
        by_bytes = np.column_stack([np.searchsorted(ends, edges[::2], "right") - 1, np.searchsorted(ends, edges[1::2])])
        return np.concatenate([by_bytes, np.array(found, np.int64).reshape(-1, 2)])


def _edges_in(spelled: bytes, text: str, spans: Sequence[Span]) -> list[int] | None:
    """Return the start and the end of each span of `text` as byte offsets in `spelled`, its tokens' joined bytes.

    Return None if `spelled` differs from `text` in more than NFC and white space.
    """
    edges = [edge for span in spans for edge in span]
    if (found := _placed(spelled, text, edges)) is not None or text.isascii():
        return found
    return _placed(spelled, normalize("NFC", text), [len(normalize("NFC", text[:edge])) for edge in edges])


def _placed(spelled: bytes, text: str, edges: list[int]) -> list[int] | None:
    written = text.encode()
    if len(written) > len(text):
        steps = (len(text[a:b].encode()) - len(text[b:a].encode()) for a, b in pairwise([0, *edges]))
        edges = [*accumulate(steps)]
    if spelled == written:
        return edges
    if spelled.translate(None, _WHITE) != written.translate(None, _WHITE):
        return None
    # A tokenizer may add or drop a space, so a span's edge keeps its distance from the non-space byte before it.
    ours, theirs = (
        np.concatenate([[-1], np.flatnonzero(_IS_SOLID[np.frombuffer(each, np.uint8)]), [len(each)]])
        for each in (written, spelled)
    )
    following = np.searchsorted(ours, edges)
    return list(np.minimum(theirs[following], theirs[following - 1] + edges - ours[following - 1]).tolist())
