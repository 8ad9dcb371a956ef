"""An encoder on the sentencepiece library, for SentencePiece models and GGUF tokenizers of type `llama` or `t5`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from threading import Lock
from typing import Any

import pyarrow as pa
from cachetools import LRUCache, cached

from vocabdb.encode.engines.base import AddedSplitter, Encoder, Step, library_errors
from vocabdb_ingest import ALGORITHMS, BYTE_TYPE, LayerToken, Tokenizer

WHITE_SPACE_FLAGS = ("add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces")
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)
_TYPE_BY_KIND = {"normal": _NORMAL, "byte": BYTE_TYPE, "unused": _UNUSED}


class SentencePieceEncoder(Encoder):
    """An encoder on the sentencepiece library.

    The library numbers pieces by position, so positions are translated to ids. That covers the models whose ids are
    offset from their positions, such as XLM-RoBERTa.
    """

    def __init__(self, tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> None:
        super().__init__(tokenizer, entries, is_skeleton)
        self._native = tokenizer.settings.native
        self._ids: list[int] = []
        self._model = self._describe(entries)
        self._library = _load(self._model)
        # The library matches its own user-defined pieces. Loaders cut out all other added tokens first.
        self._splitter = AddedSplitter(
            token for token in tokenizer.added_tokens if token.declared_in != "sentencepiece"
        )

    @staticmethod
    @cached(LRUCache(8), attrgetter("key"), Lock())
    def without_vocabulary(tokenizer: Tokenizer) -> "SentencePieceEncoder":
        """Build an encoder with the tokenizer's settings and special tokens alone, which is enough to normalize."""
        model = tokenizer.pipeline.model.component() | {"byte_fallback": False, "unk_id": None}
        piece = LayerToken(0, "\ufffe", b"", "normal")  # the library wants one
        layer = (piece, *(token for token in tokenizer.layer if token.kind != "byte"))
        bare = replace(tokenizer, layer=layer, pipeline=tokenizer.pipeline.replacing(model=model))
        with library_errors("sentencepiece", "refuses it"):
            return SentencePieceEncoder(bare, bare.layer_table.filter([token.in_model for token in layer]), True)

    def normalize(self, text: str) -> str:
        return str(self._library.normalize(text))

    def _describe(self, entries: pa.Table) -> Any:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        tokenizer = self.tokenizer
        model = ModelProto()
        self._add_pieces(model, entries)
        model.trainer_spec.model_type = next(n for n, name in ALGORITHMS.items() if name == tokenizer.algorithm)
        model.trainer_spec.byte_fallback = bool(tokenizer.pipeline.model.config.get("byte_fallback"))
        model.trainer_spec.treat_whitespace_as_suffix = self._native.get("treat_whitespace_as_suffix", False)
        for flag in WHITE_SPACE_FLAGS:
            setattr(model.normalizer_spec, flag, self._native.get(flag, True))
        model.normalizer_spec.precompiled_charsmap = next(iter(tokenizer.charsmaps.values()), b"")
        return model

    def _add_pieces(self, model: Any, entries: pa.Table) -> None:
        own = {token.id for token in self.tokenizer.layer if token.declared_in == "sentencepiece"}
        unknown = self.tokenizer.unknown_token
        columns = (entries[name].to_pylist() for name in ("token", "id", "kind", "score"))
        # Keyed by spelling: GGUF may repeat one, and llama.cpp then takes the last.
        pieces = {token: rest for token, *rest in zip(*columns, strict=True) if token}
        if unknown not in pieces:  # renamed by a side file, or never named; the library insists on one
            unknown = "\ufffe<unk>"
            pieces[unknown] = [next((t.id for t in self.tokenizer.layer if t.kind == "unknown"), 0), "", 0.0]
        for token, (token_id, kind, score) in pieces.items():
            piece_type = _USER_DEFINED if token_id in own else _TYPE_BY_KIND.get(kind, _CONTROL)
            model.pieces.add(piece=token, score=score or 0.0, type=_UNKNOWN if token == unknown else piece_type)
            self._ids.append(token_id)

    def serialized(self) -> tuple[bytes, list[int]]:
        """Return the bytes of a SentencePiece model file, and the tokenizer's id for each piece in that file."""
        return self._model.SerializeToString(), self._ids

    @cached_property
    def _library_after_added(self) -> Any:
        if not self._native.get("prefix_first_only"):
            return self._library
        self._model.normalizer_spec.add_dummy_prefix = False
        return _load(self._model)

    def _encode_plain(self, text: str, opens_text: bool) -> list[int]:
        library = self._library if opens_text else self._library_after_added
        return [self._ids[position] for position in library.encode(text)]

    def words(self, texts: Sequence[str]) -> set[str]:
        """Split `texts` at their added tokens, and return the stretches between as SentencePiece normalizes them."""
        found = set()

        def note(text: str, opens_text: bool) -> list[int]:
            found.add(str((self._library if opens_text else self._library_after_added).normalize(text)))
            return []

        for text in texts:
            self._splitter.encode(text, note)
        return found

    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._splitter.encode(text, self._encode_plain) for text in texts]

    def _decode(self, ids: Sequence[int]) -> str:
        text = super()._decode(ids)
        if self._native["remove_extra_whitespaces"]:
            return text.lstrip(" ")
        return text.removeprefix(" ") if self._native["add_dummy_prefix"] else text

    def _steps(self, text: str) -> list[Step]:
        return [("normalizer", [self._library.normalize(text)])]


def _load(model: Any) -> Any:
    import sentencepiece

    sentencepiece.set_min_log_level(2)  # it would print warnings
    return sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
