"""Encodes large amounts of text with the gigatoken library, many times as fast as a BPE format's own library."""

import base64
import threading
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import gigatoken
import numpy as np
import pyarrow as pa
from tokenizers import Regex, normalizers

from vocabdb.disk.scratch import scratch_folder
from vocabdb.encode.engines import build_excerpt
from vocabdb.encode.engines.base import Encoder, characters_in, holding, library_errors
from vocabdb.encode.engines.hugging_face import bpe_document
from vocabdb.encode.engines.sentence_piece import SentencePieceEncoder
from vocabdb.errors import CannotEncodeError
from vocabdb_data.families import rank_families
from vocabdb_ingest import Tokenizer

# gigatoken caches every word that it meets, at up to nine bytes for a byte of text. So it is rebuilt after this many.
_RENEWED_AFTER = 12_000_000  # characters
# gigatoken's names for the split patterns of these tiktoken families. It panics on a file with tokens that no merge
# makes, such as Llama 3's.
_SCHEMES = {"r50k": "gpt2", "whisper": "gpt2", "cl100k": "gpt4", "o200k": "o200k", "qwen": "qwen2"}
_ASSIGNED = normalizers.Replace(Regex(r"\p{Cn}"), "")
_NFKD = normalizers.NFKD()
_RECLASSED = "\u0295"  # a small letter until Unicode 17


class GigatokenEncoder(Encoder):
    """A fast BPE encoder on the gigatoken library. It raises CannotEncodeError for a tokenizer that gigatoken refuses.

    A text with a recently added Unicode character goes to the format's own library, since the two know different
    versions of Unicode.
    """

    best_length, gains_from_threads = 128_000, False

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer, tokenizer.model_entries)
        if tokenizer.algorithm != "BPE" or tokenizer.shadowed or tokenizer.settings.engine not in _BUILDERS:
            raise CannotEncodeError("gigatoken takes only a BPE with no repeated tokens or ids")
        with library_errors("gigatoken", "refuses it"):
            self._build, self._our_ids = _BUILDERS[tokenizer.settings.engine](tokenizer)
            self._library = self._build()
        # Only a tokenizer.json tells gigatoken how added tokens are cut out.
        self._unseen = [] if tokenizer.settings.engine == "tokenizers" else [t.token for t in tokenizer.added_tokens]
        self._reference: Encoder | None = None
        self._characters = 0
        self._lock = threading.Lock()

    def encode_batch(self, texts: Sequence[str]) -> pa.LargeListArray:
        recent = [character for character in characters_in(texts) if _is_recent(character)]
        left = holding(texts, [*recent, *self._unseen])
        ids = self._in_gigatoken(texts)
        if not len(left):
            return ids
        order = np.arange(len(texts))
        order[left] = len(texts) + np.arange(len(left))
        return pa.concat_arrays([ids, self._in_reference([texts[position] for position in left])]).take(order)

    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        return list(self.encode_batch(texts).to_pylist())

    def _in_gigatoken(self, texts: Sequence[str]) -> pa.LargeListArray:
        """Encode `texts` with gigatoken one by one, since its batch call makes Python lists, which is slow."""
        with self._lock, library_errors("gigatoken", "fails on this text"):
            if self._characters > _RENEWED_AFTER:
                del self._library
                self._library = self._build()
                self._characters = 0
            self._characters += sum(map(len, texts))
            found = [np.zeros(0, np.uint32), *map(self._library.backend.encode, texts)]
        ids = np.concatenate(found).view(np.int32)
        offsets = np.cumsum([*map(len, found)])
        return pa.LargeListArray.from_arrays(offsets, ids if self._our_ids is None else self._our_ids[ids])

    def _in_reference(self, texts: Sequence[str]) -> pa.LargeListArray:
        encoder = self._reference or build_excerpt(self.tokenizer, texts)
        self._reference = encoder if encoder.is_whole else None
        return encoder.encode_batch(texts)


@cache
def _is_recent(character: str) -> bool:
    """Return whether `character` is so new to Unicode that gigatoken may treat it unlike tokenizers or Python.

    The tokenizers library normalizes by Unicode 9.
    """
    category, probe = unicodedata.category(character), f"a\u0345{character}"  # every mark sorts before that one
    if category == "Cn" or character in _RECLASSED or not _ASSIGNED.normalize_str(character):
        return True
    may_compose = category[0] in "LM" and "\U00010000" <= character < "\U0001d000"  # as only new scripts' letters do
    return may_compose or _NFKD.normalize_str(probe) != unicodedata.normalize("NFKD", probe)


Built = tuple[Callable[[], Any], Any]  # what builds the library, and our id for each of its own if they differ


def _from_json(tokenizer: Tokenizer) -> Built:
    if any(token.single_word for token in tokenizer.added_tokens):
        raise CannotEncodeError("gigatoken does not match added tokens as single words")
    return partial(gigatoken.Tokenizer.from_json, bpe_document(tokenizer)), None


def _from_pieces(tokenizer: Tokenizer) -> Built:
    model, ids = SentencePieceEncoder(tokenizer, tokenizer.model_entries).serialized()
    return partial(gigatoken.Tokenizer.from_sentencepiece, model), np.array(ids, np.int32)


def _from_ranks(tokenizer: Tokenizer) -> Built:
    entries = tokenizer.model_entries
    pattern = tokenizer.pipeline.find("Split")[0].pattern
    usual = {family.pattern for family in rank_families() if family.name == tokenizer.settings.family}
    if (scheme := _SCHEMES.get(tokenizer.settings.family or "")) is None or pattern not in usual:
        raise CannotEncodeError("gigatoken has no such split pattern")
    lines = b"".join(b"%s %d\n" % (base64.b64encode(value), n) for n, value in enumerate(entries["bytes"].to_pylist()))

    def build() -> Any:
        with scratch_folder() as scratch:
            (scratch / "ranks").write_bytes(lines)
            return gigatoken.Tokenizer.from_tiktoken(scratch / "ranks", scheme)

    return build, entries["id"].to_numpy()


_BUILDERS = {"tokenizers": _from_json, "sentencepiece": _from_pieces, "tiktoken": _from_ranks}
