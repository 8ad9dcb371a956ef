"""Finds out whether two tokenizers encode texts to the same ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from vocabdb.encode.engines import build_excerpt
from vocabdb.encode.engines.hugging_face import words_of
from vocabdb_ingest import Stage, Tokenizer, value_key

_IDLE_KEYS = ("trim_offsets", "str_rep", "dropout", "unk_id", "unk_token")
_DEFAULTS = {"use_regex": True, "prepend_scheme": "always", "split": True, "max_input_chars_per_word": 100}
_LONGEST_KEPT = 4000  # characters
_known_ids: LRUCache[tuple[str, str], tuple[int, ...]] = LRUCache(4000)
_known_lock = Lock()


@dataclass(frozen=True)
class Difference:
    """A text that two tokenizers encode differently, with the ids from each, without BOS and EOS."""

    text: str
    ids: list[int]
    other_ids: list[int]


@cached(LRUCache(64), attrgetter("key"), Lock())
def behaviour_key(tokenizer: Tokenizer) -> str:
    """Return a hash of all that decides a tokenizer's ids: equal hashes mean equal ids for every text.

    Unequal hashes prove nothing.
    """
    return value_key([_model_key(tokenizer), cutting_key(tokenizer)])


@cached(LRUCache(64), attrgetter("key"), Lock())
def cutting_key(tokenizer: Tokenizer) -> str:
    """Return a hash of a tokenizer's normalizer, pre-tokenizer and added tokens, which cut a text into words."""
    stages = [_plain(stage) for stage in tokenizer.pipeline.stages if stage.stage in ("normalizer", "pre_tokenizer")]
    added = [(t.token, t.id, t.normalized, t.lstrip, t.rstrip, t.single_word) for t in tokenizer.added_tokens]
    return value_key([stages, added])


@cached(LRUCache(64), attrgetter("key"), Lock())
def _model_key(tokenizer: Tokenizer) -> str:
    settings = tokenizer.settings
    model = _plain(tokenizer.pipeline.model)
    native = {key: value for key, value in settings.native.items() if key not in ("sequences", "merges_as_pairs")}
    entries = [(token.token, token.id) for token in tokenizer.layer if token.in_model]
    if tokenizer.scheme.covers_bytes and not tokenizer.missing_bytes and settings.engine == "tokenizers":
        model.pop("fuse_unk", None)
    else:
        model["unk_token"] = tokenizer.unknown_token
    parts = [part.key for part in tokenizer.parts]
    return value_key([settings.engine, settings.cannot_encode, native, sorted(model.items()), entries, parts])


def stages_key(tokenizer: Tokenizer, section: str) -> str:
    """Return a hash of one section of a tokenizer's pipeline, such as `normalizer`, without its idle settings."""
    stages = [_plain(stage) for stage in tokenizer.pipeline.section(section)]
    return value_key([stages, tokenizer.unknown_token if section == "model" else None])


def _plain(stage: Stage) -> dict[str, Any]:
    """Return a pipeline stage's settings for hashing, without defaults and those that cannot change an id."""
    stated = dict(stage.config)
    if stage.type == "Metaspace" and stated.pop("add_prefix_space", True) is False:  # the key of older releases
        stated["prepend_scheme"] = "never"
    if (stage.stage, stage.type) == ("decoder", "ByteLevel"):
        stated = {}
    config = sorted(item for item in stated.items() if item[0] not in _IDLE_KEYS and item[1] not in (None, ""))
    is_set = {"strip_accents"}  # here false is not the same as null
    return {"type": stage.type} | {k: v for k, v in config if k in is_set or v != _DEFAULTS.get(k, False)}


def cut_differently(first: Tokenizer, second: Tokenizer, texts: Sequence[str]) -> list[str]:
    """Return those of `texts` that two tokenizers may normalize or pre-tokenize differently."""
    if {first.settings.engine, second.settings.engine} != {"tokenizers"}:
        return list(texts)
    if cutting_key(first) == cutting_key(second):
        return []
    words = zip(texts, _words(first, texts), _words(second, texts), strict=True)
    return [text for text, one, other in words if one != other]


@cached(LRUCache(64), lambda tokenizer, texts: (cutting_key(tokenizer), *texts), Lock())
def _words(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[str | int]]:
    return words_of(tokenizer, texts)


def encode_few(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """Return the ids of each of a few `texts`, quickly, by building an encoder of only the tokens that they can use.

    The ids are cached, since a diagnosis asks for the same ones many times.
    """
    with _known_lock:
        known = {text: ids for text in texts if (ids := _known_ids.get((tokenizer.key, text))) is not None}
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        found = dict(zip(new, map(tuple, build_excerpt(tokenizer, new).encode_each(new)), strict=True))
        with _known_lock:
            _known_ids.update({(tokenizer.key, text): ids for text, ids in found.items() if len(text) < _LONGEST_KEPT})
        known |= found
    return [list(known[text]) for text in texts]


def differences(first: Tokenizer, second: Tokenizer, texts: Sequence[str]) -> list[Difference]:
    if behaviour_key(first) == behaviour_key(second):
        return []
    if _model_key(first) == _model_key(second) and not first.settings.cannot_encode:
        texts = cut_differently(first, second, texts)
    sides = [encode_few(tokenizer, texts) for tokenizer in (first, second)]
    return [Difference(*found) for found in zip(texts, *sides, strict=True) if found[1] != found[2]]
