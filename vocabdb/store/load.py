"""Loads stored models from the tables back into objects, which equal those parsed from the original files."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from vocabdb.errors import StoreError
from vocabdb.store.manifest import DamagedError
from vocabdb.store.migrations.readings import migrated_details, migrated_tokenizer
from vocabdb.store.reader import Reader
from vocabdb_ingest import (
    READER_VERSION,
    TOKEN_SCHEMA,
    ChatTemplate,
    Config,
    Declaration,
    Details,
    FileIdentity,
    LayerToken,
    Merges,
    ModelFiles,
    ParsedFile,
    Pipeline,
    Problem,
    Scheme,
    Settings,
    Shadowed,
    SpecialTokenSetting,
    Stage,
    Summary,
    Tokenizer,
    Vocabulary,
    columns_key,
    enforce_growth,
    value_key,
    vocabulary_key,
)

_CACHED = 12
_LOST = Details(unnoted="the database lacks the content of one of its files")


def _decode(text: str, **options: Any) -> Any:
    try:
        return msgspec.json.decode(text, **options)
    except msgspec.DecodeError as error:
        raise DamagedError(f"a part of this model is damaged in the database ({error}); run `vocabdb verify`") from None


def pipeline_from(stages: list[dict[str, Any]]) -> Pipeline:
    return Pipeline(tuple(Stage(**stage | {"config": _decode(stage["config"])}) for stage in stages))


class StoredModels:
    """Loads stored models, tokenizers and parsed files from the tables, by their content hashes.

    Content never changes under its hash, so the latest few tokenizers, vocabularies and merge lists are cached.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.tokenizer = lru_cache(_CACHED)(self._tokenizer)
        self._vocabulary = lru_cache(_CACHED)(self._load_vocabulary)
        self._merges = lru_cache(_CACHED)(self._load_merges)

    def _row(self, table: str, column: str, key: str) -> dict[str, Any]:
        row = self._reader.first(f"SELECT * FROM _stored_{table} WHERE {column} = ?", [key])
        if row is None:
            raise StoreError(f"{self._reader.root} lacks some of this model's data; run `vocabdb verify`")
        return row

    def parsed_file(self, column: str, value: str, is_side_file: bool) -> ParsedFile | None:
        """Return the stored, parsed file whose `column` (`content_key`, `sha256` or `git_id`) is `value`, or None."""
        formats = "format = 'config'" if is_side_file else "format NOT IN ('config', 'weights')"
        return self._parsed_file(f"{column} = ? AND {formats}", value)

    def checkpoint(self, content_key: str) -> ParsedFile | None:
        return self._parsed_file("content_key = ? AND format = 'weights'", content_key)

    def _parsed_file(self, condition: str, value: str) -> ParsedFile | None:
        query = f"SELECT * FROM _stored_readings WHERE {condition} AND reader_version = {READER_VERSION} LIMIT 1"
        row = self._reader.first(query, [value]) if self._reader.manifest.files("readings") else None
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
        details = self._details([file["content_key"] for file in row["files"]])
        files = tuple(
            ParsedFile(
                file["format"],
                self._optional_tokenizer(file),
                details=details.get((file["content_key"], file["format"]), _LOST),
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
            msgspec.convert(row["claims"], tuple[SpecialTokenSetting, ...]),
            _decode(row["declarations"], type=tuple[Declaration, ...]),
            tuple(map(self._template, row["templates"])),
            _decode(row["problems"], type=tuple[Problem, ...]),
            row["embedding_rows"],
            row["rows_source"],
        )

    def _details(self, content_keys: list[str]) -> dict[tuple[str, str], Details]:
        """Return the stored `Details` of each file, by content hash and format, from the newest parser that read it."""
        query = """SELECT content_key, format, reader_version, details FROM _stored_readings
            WHERE content_key IN (SELECT unnest(?)) ORDER BY reader_version"""
        return {
            (row["content_key"], row["format"]): migrated_details(
                _decode(row["details"], type=Details), row["format"], row["reader_version"]
            )
            for row in self._reader.dicts(query, [content_keys])
        }

    def _template(self, entry: dict[str, str]) -> ChatTemplate:
        text = self._row("templates", "template_hash", entry["template_hash"])["template"]
        self._require_key(entry["template_hash"], value_key(text))
        return ChatTemplate(entry["name"], text, entry["file"])

    def _optional_tokenizer(self, row: dict[str, Any]) -> Tokenizer | None:
        return self.tokenizer(row["tokenizer_hash"]) if row["tokenizer_hash"] else None

    def _tokenizer(self, key: str) -> Tokenizer:
        row = self._row("tokenizers", "tokenizer_hash", key)
        layer = self._reader.arrow("SELECT * FROM _stored_layers WHERE tokenizer_hash = ? ORDER BY id", [key])
        tokenizer = Tokenizer(
            row["format"],
            _decode(row["scheme"], type=Scheme),
            self._vocabulary(row["vocab_hash"]),
            msgspec.convert(layer.to_pylist(), tuple[LayerToken, ...]),
            pipeline_from(row["stages"]),
            self._merges(row["merges_hash"]),
            {name: self._row("charsmaps", "charsmap_hash", name)["content"] for name in row["charsmap_hashes"]},
            _decode(row["shadowed"], type=tuple[Shadowed, ...]),
            _decode(row["settings"], type=Settings),
        )
        self._require_key(key, tokenizer.key)
        enforce_growth(tokenizer.pipeline, tokenizer.charsmaps)  # a pulled model is untrusted input too
        return migrated_tokenizer(tokenizer)

    def _require_key(self, key: str, found: str) -> None:
        """Raise DamagedError if `found`, the hash of loaded data, is not the `key` that it was stored under.

        So damage shows without hashing the whole Parquet file that holds the data.
        """
        if found != key:
            raise DamagedError(f"a part of this model is damaged in {self._reader.root}; run `vocabdb verify`")

    def _load_vocabulary(self, key: str) -> Vocabulary:
        summary = msgspec.convert(self._row("vocabularies", "vocab_hash", key), Summary)
        query = f"SELECT {', '.join(TOKEN_SCHEMA.names)} FROM _vocab_tokens WHERE vocab_hash = ? ORDER BY id"
        return Vocabulary(key, partial(self._table, query, key, vocabulary_key), summary)

    def _load_merges(self, key: str | None) -> Merges | None:
        query = "SELECT left_token, right_token FROM _stored_merges WHERE merges_hash = ? ORDER BY rank"
        return None if key is None else Merges(key, partial(self._table, query, key, columns_key))

    def _table(self, query: str, key: str, key_of: Callable[[pa.Table], str]) -> pa.Table:
        table = self._reader.unverified(query, [key]).combine_chunks()
        self._require_key(key, key_of(table))
        return table
