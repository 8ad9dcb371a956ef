"""Rows back to records. The tables are lossless, so these equal what ingest made."""

from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from vocabdb.errors import StoreError
from vocabdb.store.reader import Reader
from vocabdb_ingest.model.parts import TOKEN_SCHEMA, Merges, Summary, Vocabulary
from vocabdb_ingest.model.pipeline import Pipeline, Stage
from vocabdb_ingest.model.records import (
    READER_VERSION,
    ChatTemplate,
    Claim,
    Config,
    Declaration,
    Details,
    FileIdentity,
    ModelFiles,
    ParsedFile,
    Problem,
)
from vocabdb_ingest.model.spelling import Scheme
from vocabdb_ingest.model.tokenizer import LayerToken, Settings, Shadowed, Tokenizer

_decode = msgspec.json.decode
_CACHED = 12


class Loader:
    """Content never changes under its key, so the latest few of each kind are kept."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.tokenizer = lru_cache(_CACHED)(self._tokenizer)
        self._vocabulary = lru_cache(_CACHED)(self._load_vocabulary)
        self._merges = lru_cache(_CACHED)(self._load_merges)

    def _row(self, table: str, column: str, key: str) -> dict[str, Any]:
        row = self._reader.first(f"SELECT * FROM _stored_{table} WHERE {column} = ?", [key])
        if row is None:
            raise StoreError(f"{self._reader.root} lacks a part of this model; run `vocabdb verify`")
        return row

    def reading(self, content_key: str) -> ParsedFile | None:
        query = "SELECT * FROM _stored_readings WHERE content_key = ? AND reader_version = ?"
        row = self._reader.first(query, [content_key, READER_VERSION])
        if row is None:
            return None
        return ParsedFile(
            row["format"],
            self._optional_tokenizer(row),
            self._merges(row["merges_hash"]),
            _decode(row["details"], type=Details),
            identity=msgspec.convert(row, FileIdentity),
        )

    def model_files(self, key: str) -> ModelFiles:
        row = self._row("bundles", "bundle_hash", key)
        files = tuple(
            ParsedFile(
                file["format"],
                self._optional_tokenizer(file),
                name=file["file"],
                identity=msgspec.convert(file, FileIdentity),
                is_primary=file["is_primary"],
            )
            for file in row["files"]
        )
        return ModelFiles(
            key,
            files,
            self._optional_tokenizer(row),
            _decode(row["config"], type=Config),
            msgspec.convert(row["claims"], tuple[Claim, ...]),
            _decode(row["declarations"], type=tuple[Declaration, ...]),
            tuple(map(self._template, row["templates"])),
            _decode(row["problems"], type=tuple[Problem, ...]),
            row["embedding_rows"],
            row["rows_source"],
        )

    def _template(self, entry: dict[str, str]) -> ChatTemplate:
        text = self._row("templates", "template_hash", entry["template_hash"])["template"]
        return ChatTemplate(entry["name"], text, entry["file"])

    def _optional_tokenizer(self, row: dict[str, Any]) -> Tokenizer | None:
        return self.tokenizer(row["tokenizer_hash"]) if row["tokenizer_hash"] else None

    def _tokenizer(self, key: str) -> Tokenizer:
        row = self._row("tokenizers", "tokenizer_hash", key)
        layer = self._reader.arrow("SELECT * FROM _stored_layers WHERE tokenizer_hash = ? ORDER BY id", [key])
        return Tokenizer(
            row["format"],
            _decode(row["scheme"], type=Scheme),
            self._vocabulary(row["vocab_hash"]),
            msgspec.convert(layer.to_pylist(), tuple[LayerToken, ...]),
            Pipeline(tuple(Stage(**stage | {"config": _decode(stage["config"])}) for stage in row["stages"])),
            self._merges(row["merges_hash"]),
            {name: self._row("charsmaps", "charsmap_hash", name)["content"] for name in row["charsmap_hashes"]},
            _decode(row["shadowed"], type=tuple[Shadowed, ...]),
            _decode(row["settings"], type=Settings),
        )

    def _load_vocabulary(self, key: str) -> Vocabulary:
        summary = msgspec.convert(self._row("vocabularies", "vocab_hash", key), Summary)
        query = f"SELECT {', '.join(TOKEN_SCHEMA.names)} FROM _vocab_tokens WHERE vocab_hash = ? ORDER BY id"
        return Vocabulary(key, partial(self._table, query, key), summary)

    def _load_merges(self, key: str | None) -> Merges | None:
        query = "SELECT left_token, right_token FROM _stored_merges WHERE merges_hash = ? ORDER BY rank"
        return None if key is None else Merges(key, partial(self._table, query, key))

    def _table(self, query: str, key: str) -> pa.Table:
        return self._reader.arrow(query, [key]).combine_chunks()
