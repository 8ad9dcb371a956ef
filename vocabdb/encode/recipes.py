"""Recipes, by which a stored model encodes a short text from only the tokens and merges that lie within that text.

A recipe says what `encode` would build for the model, without the vocabulary. It is made at ingest, since working it
out needs the whole vocabulary.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec
import pyarrow as pa

from vocabdb.encode.engines.excerpt import always_kept_ids
from vocabdb.encode.engines.hugging_face import base_letters, words_of
from vocabdb.encode.engines.merges import broken_merges
from vocabdb.encode.engines.sentence_piece import SentencePieceEncoder
from vocabdb.encode.missing import first_letter
from vocabdb_ingest import (
    METASPACE,
    TOKEN_SCHEMA,
    LayerToken,
    Merges,
    ModelFiles,
    Pipeline,
    Scheme,
    Settings,
    Stage,
    Tokenizer,
    Vocabulary,
    enforce_growth,
)

START_LENGTH = 8  # a token is fetched if so many of its first characters, or bytes, occur in the text
_BYTE_PIECES = {f"<0x{byte:02X}>" for byte in range(256)}


class TokenizerRecipe(msgspec.Struct, frozen=True, omit_defaults=True):
    """One tokenizer, as the keys of its stored parts and its differences from the layer of the model's own.

    `kept_ids` are the ordinary tokens that it needs for any text, besides byte pieces. `letter` is its first letter.
    """

    format: str
    scheme: Scheme
    vocab_hash: str
    merges_hash: str | None
    charsmap_hashes: list[str]
    stages: tuple[Stage, ...]
    settings: Settings
    kept_ids: list[int]
    letter: str
    without: list[int] = []
    extra: list[LayerToken] = []


class Recipe(msgspec.Struct, frozen=True):
    """A model's tokenizers: the file's first, and then the distinct ones that transformers 4 and 5 build.

    `default` is the position of the one that stands for the model, and `behaviour_key` is that one's. `rules_version`
    is that of the release which worked this out.
    """

    rules_version: int
    tokenizers: list[TokenizerRecipe]
    default: int
    behaviour_key: str


def recipe_of(tokenizer: Tokenizer, model_files: ModelFiles) -> TokenizerRecipe | None:
    """Return the recipe of one of a model's tokenizers, or None if only the whole of it encodes rightly."""
    assert model_files.tokenizer
    stored = [model_files.tokenizer, *(file.tokenizer for file in model_files.files if file.tokenizer)]
    keys = {key for each in stored for key in (*each.charsmaps, *(part.key for part in each.parts))}
    if not _can_be_cut(tokenizer) or not keys.issuperset([*tokenizer.charsmaps, *(p.key for p in tokenizer.parts)]):
        return None
    own = {*model_files.tokenizer.layer}
    layer = {*tokenizer.layer}
    letter = first_letter(tokenizer)
    return TokenizerRecipe(
        format=tokenizer.format,
        scheme=tokenizer.scheme,
        vocab_hash=tokenizer.vocabulary.key,
        merges_hash=tokenizer.merges.key if tokenizer.merges else None,
        charsmap_hashes=[*tokenizer.charsmaps],
        stages=tokenizer.pipeline.stages,
        settings=tokenizer.settings,
        kept_ids=always_kept_ids(tokenizer),
        letter=letter,
        without=sorted(token.id for token in own - layer),
        extra=[token for token in tokenizer.layer if token not in own],
    )


def _can_be_cut(tokenizer: Tokenizer) -> bool:
    settings = tokenizer.settings
    if settings.cannot_encode or tokenizer.shadowed:
        return False
    if tokenizer.algorithm == "WordPiece":
        return "trims_tokens" not in settings.native
    if tokenizer.merges is None:
        return True
    return not tokenizer.scheme.continuing_prefix and not broken_merges(tokenizer)


class Outline:
    """A tokenizer on its way to encoding some `texts`: it has all but its ordinary tokens and merges.

    `starts` are the beginnings that a token within those texts can have: as spelled, or for a rank file as bytes.
    """

    def __init__(
        self, recipe: TokenizerRecipe, layer: Sequence[LayerToken], charsmaps: Mapping[str, bytes], texts: Sequence[str]
    ) -> None:
        self.recipe = recipe
        without = {*recipe.without}
        layer = sorted([*(each for each in layer if each.id not in without), *recipe.extra], key=lambda each: each.id)
        joined = "\n".join(texts)
        is_unigram = Pipeline(recipe.stages).model.type == "Unigram"
        self._layer = layer
        self._bare = Tokenizer(
            recipe.format,
            recipe.scheme,
            Vocabulary.excerpt(TOKEN_SCHEMA.empty_table()),
            tuple(token for token in layer if token.id in recipe.kept_ids or _may_match(token, joined, is_unigram)),
            Pipeline(recipe.stages),
            charsmaps={key: charsmaps[key] for key in recipe.charsmap_hashes},
            settings=recipe.settings,
        )
        enforce_growth(self._bare.pipeline, self._bare.charsmaps)  # a pulled recipe is untrusted input
        self._words = self._words_in(texts)
        self.starts = _starts_in(self._words, self._bare)

    def _words_in(self, texts: Sequence[str]) -> frozenset[str]:
        tokenizer = self._bare
        if tokenizer.scheme.raw:
            return frozenset(text.encode().decode("latin-1") for text in texts)
        if tokenizer.settings.engine == "marian":  # it takes a language code, such as >>fr<<, off the front
            parts = [*texts, *(text[found.end() :] for text in texts for found in re.finditer("<<", text))]
            return frozenset([*texts, *SentencePieceEncoder.without_vocabulary(tokenizer).words(parts)])
        if tokenizer.settings.engine == "sentencepiece":
            return frozenset(SentencePieceEncoder.without_vocabulary(tokenizer).words(texts))
        if tokenizer.settings.native.get("base_letters"):
            texts = [*map(base_letters, texts)]
        return frozenset(word for words in words_of(tokenizer, texts) for word in words if isinstance(word, str))

    def filled(self, tokens: pa.Table, merges: pa.Table | None) -> Tokenizer | None:
        """Return the tokenizer with these fetched `tokens` and `merges`, which gives the texts their true ids.

        The result is None if it drops a character of theirs, since the neighbours could then merge into any token.
        """
        matching = {token.id for token in self._bare.layer}
        fetched = {*tokens["id"].to_pylist()}
        layer = (
            token
            for token in self._layer
            if token.id in matching or token.id in fetched or token.token[:START_LENGTH] in self.starts
        )
        tokenizer = replace(
            self._bare,
            vocabulary=Vocabulary.excerpt(tokens),
            layer=tuple(layer),
            merges=None if merges is None else Merges.from_columns(*merges.columns),
        )
        if tokenizer.algorithm == "BPE" and tokenizer.unknown_token is None and not tokenizer.scheme.raw:
            letters = {*"".join(self._words)}
            has_fallback = tokenizer.pipeline.model.config.get("byte_fallback")
            if has_fallback and len(tokenizer.ids_of(_BYTE_PIECES)) == len(_BYTE_PIECES):
                return tokenizer
            if len(tokenizer.ids_of(letters)) < len(letters):
                return None
        return tokenizer


def _may_match(token: LayerToken, text: str, is_unigram: bool) -> bool:
    """Return whether a special or added token may be needed for `text`, whichever words the text is cut into."""
    if token.kind in ("unknown", "byte") or token.token in text or (is_unigram and token.in_model):  # its score counts
        return True
    return token.normalized or (token.declared_in == "sentencepiece" and "▁" in token.token)


def _starts_in(words: Collection[str], tokenizer: Tokenizer) -> frozenset[str]:
    model = tokenizer.pipeline.model.config
    is_spaced = tokenizer.format == "gguf" and tokenizer.algorithm == "WordPiece"  # which marks a word's start instead
    prefix = METASPACE if is_spaced else model.get("continuing_subword_prefix") or ""
    return _starts(frozenset(words), prefix, model.get("end_of_word_suffix") or "")


@lru_cache(64)  # many models cut a text into the same words
def _starts(words: frozenset[str], prefix: str, suffix: str) -> frozenset[str]:
    tails = {(word + suffix)[start : start + START_LENGTH] for word in words for start in range(len(word))}
    tails |= {(prefix + tail)[:START_LENGTH] for tail in tails}
    return frozenset(tail[:length] for tail in tails for length in range(1, len(tail) + 1))
