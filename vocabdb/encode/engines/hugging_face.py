"""Builds encoders on Hugging Face's tokenizers library from parsed tokenizers."""

import base64
import unicodedata
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from threading import Lock
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers
from cachetools import LRUCache, cached

from vocabdb.encode.engines.base import Encoder, Step, library_errors
from vocabdb.encode.engines.merges import implied_merges, merges_within, require_whole_merges
from vocabdb.errors import CannotEncodeError
from vocabdb.text import quoted
from vocabdb_ingest import METASPACE, SEQUENCE_KEYS, LayerToken, Stage, Tokenizer

WHITE_SPACE = " \t\r\n\x0b\x0c\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


class HuggingFaceEncoder(Encoder):
    """An encoder on Hugging Face's tokenizers library.

    The library numbers added tokens by its own rule, so its ids are translated to those of the parsed tokenizer.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        entries: pa.Table,
        is_skeleton: bool = False,
        added_tokens: Sequence[LayerToken] | None = None,
    ) -> None:
        """Build an encoder with the vocabulary `entries` and with `added_tokens`, by default all of the tokenizer's."""
        super().__init__(tokenizer, entries, is_skeleton)
        ids = entries["id"].to_pylist()
        names = self._names(entries)
        if tokenizer.algorithm != "Unigram" and len({*names}) < len(names):
            last_ids = dict(zip(names, ids, strict=True))
            ids = list(last_ids.values())
            names = list(last_ids)
        if tokenizer.format == "gguf" and tokenizer.algorithm == "WordPiece":
            # llama.cpp takes a mark inside a word for the start of another. Decoding takes the later entry.
            starts = entries.filter(pc.starts_with(entries["token"], METASPACE))
            ids = starts["id"].to_pylist() + ids
            names = [f"##{n}" for n in starts["token"].to_pylist()] + names
        # Without holes, the ids that the library gives to added tokens cannot collide with the model's.
        keeps_ids = self.is_whole and tokenizer.states_pipeline and tokenizer.algorithm != "Unigram"
        library_ids = ids if keeps_ids else list(range(len(ids)))
        added = _described(tokenizer.added_tokens if added_tokens is None else added_tokens)
        sections = {name: _sequence(tokenizer, name) for name in ("normalizer", "pre_tokenizer", "decoder")}
        self._library = _load(self._model(entries, names, library_ids), added_tokens=added, **sections)
        pairs = zip(library_ids, ids, strict=True)
        self._our_id = {theirs: ours for theirs, ours in pairs if theirs != ours}
        self._our_id |= {self._library.token_to_id(token["content"]): token["id"] for token in added}
        self._our_id = {theirs: ours for theirs, ours in self._our_id.items() if theirs != ours}
        self._library_id = {ours: theirs for theirs, ours in self._our_id.items()}
        self._emptied = _emptied_token(self._library, added)

    @classmethod
    def without_vocabulary(cls, tokenizer: Tokenizer) -> "HuggingFaceEncoder":
        """Build an encoder with the tokenizer's settings but none of its ordinary tokens.

        That is enough to show whether the library accepts the settings, and to run the normalizer and the
        pre-tokenizer.
        """
        entries = tokenizer.model_entries
        with library_errors("tokenizers", "refuses it"):
            return cls(tokenizer, entries.filter(pc.not_equal(entries["kind"], "normal")) or entries[:1], True)

    def _model(self, entries: pa.Table, names: list[str], library_ids: list[int]) -> dict[str, Any]:
        tokenizer = self.tokenizer
        model = tokenizer.pipeline.model.component()
        if tokenizer.algorithm == "Unigram":
            unknown = tokenizer.unknown_token
            model["vocab"] = list(zip(names, entries["score"].fill_null(0.0).to_pylist(), strict=True))
            is_stated = self.is_whole and "unk_id" in model
            return model | ({"unk_id": names.index(unknown)} if unknown in names and not is_stated else {})
        model["vocab"] = dict(zip(names, library_ids, strict=True))
        if self.is_whole:
            model["vocab"] |= {lost.token: lost.id for lost in tokenizer.shadowed if lost.cause == "shared-id"}
        # Dropout is for training: with it, no two encodings need agree.
        is_bpe = tokenizer.algorithm == "BPE"
        return model | ({"merges": _merges(tokenizer, entries, self.is_skeleton), "dropout": None} if is_bpe else {})

    def _names(self, entries: pa.Table) -> list[str]:
        names: list[str] = entries["token"].to_pylist()
        if self.tokenizer.settings.native.get("trims_tokens"):
            return [name.rstrip(WHITE_SPACE) for name in names]
        if self.tokenizer.format != "gguf" or self.tokenizer.algorithm != "WordPiece":
            return names
        return word_piece_names(entries)

    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        _refuse_emptied(self._emptied)
        if self.tokenizer.settings.native.get("base_letters"):
            texts = [*map(base_letters, texts)]
        if len(texts) == 1:
            encodings = [self._library.encode(texts[0], add_special_tokens=False)]
        else:
            encodings = self._library.encode_batch_fast(texts, add_special_tokens=False)
        ours = self._our_id
        return [[ours.get(i, i) for i in ids] if ours else ids for ids in (encoding.ids for encoding in encodings)]

    def _decode(self, ids: Sequence[int]) -> str:
        if self.tokenizer.format == "gguf" and self.tokenizer.scheme.is_exact:
            return super()._decode(ids)  # llama.cpp does not run added tokens through the byte table
        library_ids = [self._library_id.get(token_id, token_id) for token_id in ids]
        return str(self._library.decode(library_ids, skip_special_tokens=False))

    def _steps(self, text: str) -> list[Step]:
        steps: list[Step] = []
        for stage in self.tokenizer.pipeline.section("normalizer"):
            text = self.normalize(text, [stage])
            steps.append((f"normalizer {stage.type}", [text]))
        splitters = self.tokenizer.pipeline.section("pre_tokenizer")
        for count, stage in enumerate(splitters, 1):
            so_far = {"type": "Sequence", "pretokenizers": [s.component() for s in splitters[:count]]}
            pieces = _load_stages(pre_tokenizer=so_far).pre_tokenizer.pre_tokenize_str(text)
            steps.append((f"pre_tokenizer {stage.type}", [piece for piece, _ in pieces]))
        return steps

    def pre_tokens(self, text: str) -> list[tuple[str, int]]:
        if not self.tokenizer.pipeline.section("pre_tokenizer"):
            return []
        _refuse_emptied(self._emptied)
        counts = Counter(self._library.encode(text, add_special_tokens=False).word_ids)
        added = {token.id: token.token for token in self.tokenizer.added_tokens}
        words = [added[word] if isinstance(word, int) else word for word in words_of(self.tokenizer, [text])[0]]
        return [(word, counts[number]) for number, word in enumerate(words)]

    def normalize(self, text: str, stages: Sequence[Stage]) -> str:
        return str(normalizer_of(self.tokenizer, stages).normalize_str(text))


def normalizer_of(tokenizer: Tokenizer, stages: Sequence[Stage] | None = None) -> Any:
    """Return the tokenizer's normalizer, or only some `stages` of it, as an object of the tokenizers library."""
    chosen = tokenizer.pipeline.section("normalizer") if stages is None else stages
    components = [component_of(tokenizer, stage) for stage in chosen]
    return _load_stages(normalizer={"type": "Sequence", "normalizers": components}).normalizer


def merges_make_every_token(tokenizer: Tokenizer) -> bool:
    """Return whether BPE's merges build each token of the vocabulary from its own text.

    If they do, `ignore_merges` is only a short cut, and a library that lacks the setting gives the same ids.
    """
    if tokenizer.settings.engine != "tokenizers" or tokenizer.settings.cannot_encode:
        return False
    with library_errors("tokenizers", "refuses it"):
        model = HuggingFaceEncoder(tokenizer, tokenizer.model_entries)._library.model
    model.ignore_merges = False
    names = tokenizer.vocabulary.table["token"].to_pylist()
    return all([piece.value for piece in model.tokenize(name)] == [name] for name in names)


def _merges(tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> list[tuple[str, str]]:
    is_whole = tokenizer.is_whole(entries)
    if order := tokenizer.settings.native.get("implied_merges"):
        merges = implied_merges(entries, order)
    elif tokenizer.merges is None or is_skeleton:
        return []
    elif not is_whole or (tokenizer.format == "gguf" and not tokenizer.scheme.byte_level):
        merges = merges_within(tokenizer, entries)
    else:
        require_whole_merges(tokenizer)
        merges = tokenizer.merges.table
    return list(zip(*(column.to_pylist() for column in merges.columns), strict=True))


def bpe_document(tokenizer: Tokenizer) -> bytes:
    """Return a BPE tokenizer as the bytes of a tokenizer.json with only what encoding needs, and unchanged ids."""
    entries = tokenizer.model_entries
    vocab = dict(zip(entries["token"].to_pylist(), entries["id"].to_pylist(), strict=True))
    model = tokenizer.pipeline.model.component() | {"vocab": vocab, "merges": _merges(tokenizer, entries)}
    sections = {name: _sequence(tokenizer, name) for name in ("normalizer", "pre_tokenizer")}
    if len(splitters := tokenizer.pipeline.section("pre_tokenizer")) == 1:  # gigatoken takes no sequence of one
        sections["pre_tokenizer"] = splitters[0].component()
    return msgspec.json.encode(
        {"model": model | {"dropout": None}, "added_tokens": _described(tokenizer.added_tokens), **sections}
    )


def word_piece_names(entries: pa.Table) -> list[str]:
    """Return a GGUF's tokens in WordPiece's spelling: `▁cat` becomes `cat`, and `at` becomes `##at`."""
    return [
        name if kind != "normal" else name[1:] if name.startswith(METASPACE) else f"##{name}"
        for name, kind in zip(entries["token"].to_pylist(), entries["kind"].to_pylist(), strict=True)
    ]


def base_letters(text: str) -> str:
    """Return `text` with each character replaced by the first of its decomposition, as llama.cpp's WordPiece does."""
    return "".join(unicodedata.normalize("NFD", character)[0] for character in text)


def words_of(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[str | int]]:
    """Return the words that the normalizer and pre-tokenizer make of each text, with each added token as its id.

    They are read from a Unigram model with no tokens, which passes each word on whole.
    """
    with library_errors("tokenizers", "refuses it"):
        library, ours = _word_cutter(tokenizer)
        encodings = [library.encode(text, add_special_tokens=False) for text in texts]
    return [[ours.get(i, word) for i, word in zip(e.ids, e.tokens, strict=True)] for e in encodings]


@cached(LRUCache(16), attrgetter("key"), Lock())
def _word_cutter(tokenizer: Tokenizer) -> tuple[Any, dict[int, int]]:
    """Return a `tokenizers.Tokenizer` that only cuts text into words, and the real id for each of its added tokens."""
    model = {"type": "Unigram", "vocab": [["\ufffe", 0.0]], "unk_id": 0}
    sections = {name: _sequence(tokenizer, name) for name in ("normalizer", "pre_tokenizer")}
    library = _load_stages(model, added_tokens=_described(tokenizer.added_tokens), **sections)
    _refuse_emptied(_emptied_token(library, _described(tokenizer.added_tokens)))
    return library, {library.token_to_id(token.token): token.id for token in tokenizer.added_tokens}


def _emptied_token(library: Any, added: Sequence[dict[str, Any]]) -> str | None:
    """Return one of the `added` tokens that the normalizer of `library` turns into nothing, or None."""
    normalizer = library.normalizer
    names = (token["content"] for token in added if token["normalized"] and token["content"]) if normalizer else ()
    return next((name for name in names if not normalizer.normalize_str(name)), None)


def _refuse_emptied(token: str | None) -> None:
    """Raise for a `token` that is normalized to nothing, since on some texts the library would take all memory."""
    if token is not None:
        raise CannotEncodeError(
            f"the normalizer turns the added token {quoted(token)} into nothing, so the tokenizers library matches it "
            "everywhere, and panics on text that is not ASCII"
        )


def _described(added_tokens: Sequence[LayerToken]) -> list[dict[str, Any]]:
    """Return added tokens as the `added_tokens` list of a tokenizer.json."""
    return [
        {
            "id": token.id,
            "content": token.token,
            "single_word": token.single_word,
            "lstrip": token.lstrip,
            "rstrip": token.rstrip,
            "normalized": token.normalized,
            "special": token.special,
        }
        for token in added_tokens
    ]


def _sequence(tokenizer: Tokenizer, section: str) -> dict[str, Any] | None:
    components = [component_of(tokenizer, stage) for stage in tokenizer.pipeline.section(section)]
    return {"type": "Sequence", SEQUENCE_KEYS[section]: components} if components else None


def component_of(tokenizer: Tokenizer, stage: Stage) -> dict[str, Any]:
    if stage.type != "Precompiled":
        return stage.component()
    blob = tokenizer.charsmaps[stage.config["charsmap"]]
    if not blob:  # some converters write an empty map, on which the library panics
        return {"type": "Sequence", "normalizers": []}
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(blob).decode()}


def require_outer_stages_load(tokenizer: Tokenizer) -> None:
    """Raise if the tokenizers library refuses the tokenizer's truncation, padding or post-processor.

    vocabdb's encoders leave these stages out, but the library refuses a whole file for a fault in one of them.
    """
    for section in ("truncation", "padding", "post_processor"):
        for stage in tokenizer.pipeline.section(section):
            with library_errors("tokenizers", f"refuses its {section}"):
                _load(**{section: stage.component()})


def _load(model: dict[str, Any] | None = None, **sections: Any) -> Any:
    model = model or {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    document = {"version": "1.0", "model": model, **sections}
    return tokenizers.Tokenizer.from_buffer(msgspec.json.encode(document))


@cached(LRUCache(16), lambda *model, **sections: msgspec.json.encode([model, sections]), Lock())
def _load_stages(model: dict[str, Any] | None = None, **sections: Any) -> Any:
    """Return a `tokenizers.Tokenizer` with the given pipeline `sections`, such as a normalizer, and no vocabulary.

    It is cached, since patterns and character maps are slow to compile.
    """
    return _load(model, **sections)
