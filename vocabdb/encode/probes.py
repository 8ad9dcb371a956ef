"""Test texts made from a model's own tokens, to bring out differences that the built-in test texts would miss."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from vocabdb.encode.behaviour import cut_differently
from vocabdb_ingest import CLASS_DEFAULT, KNOWN_FAMILY, LayerToken, Tokenizer

_TOKENS_TRIED = 1500
_SAMPLED = 300
_WORDS_KEPT = 40
_ADDED_KEPT = 6


def _is_filler(token: LayerToken) -> bool:
    """Return whether `token` is a made-up name for a spare id, like `<|reserved_token_5|>`, which no real text holds.

    Such names come from a model family's code or from a loader, and not from the files.
    """
    return token.declared_in in (CLASS_DEFAULT, KNOWN_FAMILY) and "reserved" in token.token


def texts_around(names: Iterable[str]) -> list[str]:
    kept = list(dict.fromkeys(name for name in names if name))[:_ADDED_KEPT]
    return [text for name in kept for text in (f"{name}Hi", f"one {name} two", f"it{name}\nis")]


def added_texts(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return short test texts that contain the added tokens on which two tokenizers differ, and a few other ones."""
    ours, theirs = (
        {
            t.token: (t.id, t.normalized, t.lstrip, t.rstrip, t.single_word)
            for t in side.added_tokens
            if not _is_filler(t)
        }
        for side in (first, second)
    )
    differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    kinds = {flags[1:]: name for name, flags in reversed(ours.items())}
    others = texts_around([*kinds.values(), *list(ours)[-1:]])
    stripping = [f"a  {name}" for name, (_, normalized, lstrip, *_) in theirs.items() if normalized and lstrip][:1]
    return list(dict.fromkeys([*texts_around(differing), *others, *stripping]))


def sampled_tokens(tokenizer: Tokenizer, count: int = _TOKENS_TRIED) -> list[str]:
    """Return the texts of up to `count` tokens, evenly spaced over the vocabulary, leaving out single characters."""
    table = tokenizer.vocabulary.table
    positions = np.unique(np.linspace(0, len(table) - 1, min(count, len(table))).astype(np.intp))
    texts = table["text"].take(positions).drop_null()
    return list(texts.filter(pc.greater(pc.utf8_length(texts), 1)).to_pylist())


def telling_tokens(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return words from the vocabulary of `first` that the two tokenizers normalize or pre-tokenize differently.

    They make good test texts, since at least one of the tokenizers then cannot produce that token.
    """
    if first.settings.engine != "tokenizers" or second.settings.engine != "tokenizers":
        return []
    texts = sampled_tokens(first)
    words = [text.strip(" ") for text in texts if text.strip(" ")]
    words += [f"a{text}" for text in texts if text[0].isspace()]
    batches = (words[start : start + _SAMPLED] for start in range(0, len(words), _SAMPLED))
    return list(islice((word for batch in batches for word in cut_differently(first, second, batch)), _WORDS_KEPT))
