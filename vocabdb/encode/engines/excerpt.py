"""Selects the few tokens of a vocabulary that some given texts can use, called an excerpt.

An encoder of those tokens alone gives the same ids for those texts, and is quick to build.

A token is hashed by its length and its first and last eight bytes, and so is each substring of the words.
"""

from collections.abc import Collection, Iterable, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from vocabdb.encode.engines.hugging_face import words_of
from vocabdb.encode.engines.sentence_piece import SentencePieceEncoder
from vocabdb_ingest import LayerToken, Tokenizer, flat_bytes, leading_bytes, value_key

_MOST_CHARACTERS = 20_000  # or half as many as there are tokens: beyond that, the whole is as quick to build
_SMALL_VOCABULARY = 2_000
_MOST_PARTS = 100_000
Hashes = NDArray[np.uint32]
_SLOTS_A_SUBSTRING = 64  # so about one absent token in 64 passes, at worst
_MOST_SLOTS_BITS = 24
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


class Excerpt(NamedTuple):
    """The subset of a vocabulary that is enough to encode some given texts. `added_tokens` is None to keep them all."""

    entries: pa.Table
    added_tokens: list[LayerToken] | None = None


def excerpt_for(tokenizer: Tokenizer, texts: Sequence[str]) -> Excerpt | None:
    """Return the tokens that `texts` can use, or None if the whole tokenizer is needed or is as quick to build."""
    entries = tokenizer.model_entries
    settings = tokenizer.settings
    is_respelled = tokenizer.algorithm == "WordPiece" and (
        tokenizer.format == "gguf" or "trims_tokens" in settings.native
    )
    is_worth_it = len(entries) > _SMALL_VOCABULARY and sum(map(len, texts)) < max(_MOST_CHARACTERS, len(entries) / 2)
    if is_worth_it and settings.engine == "tiktoken":
        return _ranks_for(entries, texts)
    if not is_worth_it or is_respelled or tokenizer.shadowed or settings.engine not in ("tokenizers", "sentencepiece"):
        return None
    outline = _outline_of(tokenizer)
    if settings.engine == "sentencepiece":
        words = SentencePieceEncoder(tokenizer, entries.filter(outline.is_always_kept), True).words(texts)
        return Excerpt(entries.filter(outline.is_needed_for(words)))
    found = {word for text in words_of(tokenizer, texts) for word in text}
    words = {word for word in found if isinstance(word, str)}
    entries = entries.filter(outline.is_needed_for(words | _closed_up(words, outline.letters)))
    return Excerpt(entries, _added_tokens_for(tokenizer, found))


def _added_tokens_for(tokenizer: Tokenizer, found: set[str | int]) -> list[LayerToken] | None:
    """Return the added tokens that an excerpt needs if its texts give the ids in `found`, or None for all of them.

    A token can match, give no id, and still keep a shorter one from matching: a `single_word` token inside a word, or
    a token of white space that an `rstrip` token has swallowed.
    """
    kept = [token for token in tokenizer.added_tokens if token.id in found or token.single_word]
    return None if any(token.rstrip for token in kept) else kept


def _closed_up(words: set[str], letters: frozenset[str] | None) -> set[str]:
    """Return `words` without the characters that BPE drops for not being in `letters`, whose neighbours may merge.

    The set is empty if no character is dropped.
    """
    if letters is None or not (dropped := {*"".join(words)} - letters):
        return set()
    removal = dict.fromkeys(map(ord, dropped))
    return {first + word[len(first) :].translate(removal) for word in words for first in ("", word[:1])}


class _Outline(NamedTuple):
    """The data, computed once for a vocabulary, by which to pick out quickly the tokens that a text can use.

    `hashes` has a row for the tokens as spelled, and one for each way of taking off their marks, such as `##`.
    `letters` are the characters that a BPE with no unknown token keeps inside a word.
    """

    is_always_kept: NDArray[np.bool_]
    hashes: Hashes
    longest: int  # in bytes
    letters: frozenset[str] | None

    def is_needed_for(self, words: set[str]) -> NDArray[np.bool_]:
        """Return a mask of the vocabulary's tokens that encoding `words` may use."""
        return np.asarray(self.is_always_kept | may_occur(self.hashes, words, self.longest).any(axis=0))


def _entries_key(tokenizer: Tokenizer) -> object:
    own = tuple((token.id, token.token) for token in tokenizer.layer if token.in_model)
    return tokenizer.vocabulary.key, own, value_key(tokenizer.pipeline.model)


@cached(LRUCache(4), _entries_key, Lock())
def _outline_of(tokenizer: Tokenizer) -> _Outline:
    entries = tokenizer.model_entries
    model = tokenizer.pipeline.model.config
    names = [entries["token"]]
    if prefix := model.get("continuing_subword_prefix"):
        names += [pc.if_else(pc.starts_with(n, prefix), pc.utf8_slice_codeunits(n, len(prefix)), n) for n in names]
    if suffix := model.get("end_of_word_suffix"):
        names += [pc.if_else(pc.ends_with(n, suffix), pc.utf8_slice_codeunits(n, 0, -len(suffix)), n) for n in names]
    is_kept = pc.or_(pc.not_equal(entries["kind"], "normal"), pc.starts_with(entries["token"], "<0x"))
    is_kept = pc.or_(is_kept, pc.equal(entries["token"], tokenizer.unknown_token or ""))
    is_kept = pc.or_(is_kept, _is_extreme(entries)) if tokenizer.algorithm == "Unigram" else is_kept
    longest = pc.max(pc.binary_length(entries["token"])).as_py()
    return _Outline(is_kept.to_numpy(), np.stack([*map(token_hashes, names)]), longest, _letters(tokenizer))


def _letters(tokenizer: Tokenizer) -> frozenset[str] | None:
    model = tokenizer.pipeline.model.config
    names = tokenizer.model_entries["token"]
    if tokenizer.algorithm != "BPE" or model.get("unk_token"):
        return None
    prefix = model.get("continuing_subword_prefix") or ""
    short = names.filter(pc.equal(pc.utf8_length(names), len(prefix) + 1)).to_pylist()
    return frozenset(name[-1] for name in short if name.startswith(prefix))


def _ranks_for(entries: pa.Table, texts: Sequence[str]) -> Excerpt | None:
    longest = pc.max(pc.binary_length(entries["bytes"])).as_py()
    if sum(map(len, texts)) * longest > _MOST_PARTS:
        return None
    parts = _parts([text.encode() for text in texts], longest) | {bytes([byte]) for byte in range(256)}
    return Excerpt(entries.filter(pc.is_in(entries["bytes"], pa.array(parts, pa.binary()))))


def _parts(words: Iterable[bytes], longest: int) -> set[bytes]:
    return {
        word[start:end]
        for word in words
        for start in range(len(word))
        for end in range(start + 1, min(len(word), start + longest) + 1)
    }


def always_kept_ids(tokenizer: Tokenizer) -> list[int]:
    """Return the ids that any excerpt needs besides byte pieces: the unknown token, and Unigram's extreme scores."""
    entries = tokenizer.model_entries
    ids = [*tokenizer.ids_of(filter(None, [tokenizer.unknown_token])).values()]
    if tokenizer.algorithm == "Unigram":
        ids += entries["id"].filter(_is_extreme(entries)).to_pylist()
    return ids


def _is_extreme(entries: pa.Table) -> pa.ChunkedArray:
    """Return a mask of the two tokens with the lowest and the highest score, which a cut-down Unigram must keep.

    Unigram scores unknown text by the lowest score, and a user-defined piece by the highest.
    """
    plain = entries.select(["id", "score"]).filter(pc.equal(entries["kind"], "normal"))
    plain = plain.set_column(1, "score", plain["score"].fill_null(0.0))
    ends = [plain["id"][pc.index(plain["score"], end).as_py()] for end in pc.min_max(plain["score"]).values()]
    return pc.is_in(entries["id"], pa.array(ends))


def _hashes(data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> Hashes:
    """Return a hash of each span of `data`, from its length and its first and last eight bytes.

    The high bits are the well-mixed ones.
    """
    hashes = lengths.astype(np.uint64)
    for places in (starts, starts + np.maximum(lengths - 8, 0)):
        hashes = hashes + leading_bytes(data, places, lengths)
        hashes ^= hashes >> 32
        hashes *= _ODD_NUMBER
    return (hashes >> 32).astype(np.uint32)


def token_hashes(tokens: pa.ChunkedArray) -> Hashes:
    data, offsets = flat_bytes(tokens)
    return _hashes(data, offsets[:-1], np.diff(offsets))


def may_occur(hashes: Hashes, words: Collection[str], longest: int) -> NDArray[np.bool_]:
    """Return a mask of the tokens, given by their `hashes`, that may be substrings of one of `words`.

    `longest` is the length of the longest token, in bytes.
    """
    found = _substring_hashes(pa.array(list(words), pa.string()), longest)
    shift = 32 - min(max((len(found) * _SLOTS_A_SUBSTRING).bit_length(), 16), _MOST_SLOTS_BITS)
    is_taken = np.zeros(1 << (32 - shift), np.bool_)
    is_taken[found >> shift] = True
    return is_taken.take(hashes >> shift)


def _substring_hashes(words: pa.Array, longest: int) -> Hashes:
    data, offsets = flat_bytes(words)
    is_edge = np.append((data & 0xC0) != 0x80, True)  # of a character
    first = np.flatnonzero(is_edge[:-1])
    room = np.repeat(offsets[1:], np.diff(offsets))[first] - first
    found = [np.zeros(0, np.uint32)]
    for length in range(1, min(longest, room.max(initial=0)) + 1):
        first, room = first[room >= length], room[room >= length]
        starts = first[is_edge[first + length]]
        found.append(_hashes(data, starts, np.array([length])))
    return np.concatenate(found)
