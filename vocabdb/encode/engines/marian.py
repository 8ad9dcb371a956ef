"""Marian's encoder: SentencePiece cuts the text, and vocab.json numbers the pieces."""

import re
from typing import Any

import pyarrow as pa

from vocabdb.encode.engines.sentence_piece import SentencePieceEncoder
from vocabdb_ingest import Tokenizer


class MarianEncoder(SentencePieceEncoder):
    def __init__(self, tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> None:
        super().__init__(tokenizer, entries, is_skeleton)
        self._id_by_name: dict[str, int] = dict(
            zip(entries["token"].to_pylist(), entries["id"].to_pylist(), strict=True)
        )
        self._unknown = self._id_by_name.get(tokenizer.unknown_token or "", 0)

    def _add_pieces(self, model: Any, entries: pa.Table) -> None:
        # Entries with no score are the target language's.
        super()._add_pieces(model, entries.filter(entries["score"].is_valid()))
        for piece, score in self._native["unnumbered"].items():
            model.pieces.add(piece=piece, score=score)

    def _encode_plain(self, text: str, opens_text: bool) -> list[int]:
        language = re.findall(r"(?s)\A>>.*?<<", text)
        pieces = self._library.encode(text.removeprefix("".join(language)), out_type=str)
        return [self._id_by_name.get(piece, self._unknown) for piece in (*language, *pieces)]
