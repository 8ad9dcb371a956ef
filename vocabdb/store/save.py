"""Saves parsed models as table rows. Content is keyed by its hash, and written only if the store lacks it."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from vocabdb.store.catalogue import contents_in, contents_of
from vocabdb.store.parquet import Pack, pack_of
from vocabdb.store.search import sql_string
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer
from vocabdb_ingest import (
    READER_VERSION,
    Merges,
    ModelFiles,
    ParsedFile,
    Tokenizer,
    Vocabulary,
    value_key,
)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, builtin_types=(bytes,))


def summary_row(vocabulary: Vocabulary) -> dict[str, Any]:
    return {"vocab_hash": vocabulary.key, **_plain(vocabulary.summary)}


class Saver:
    """Turns parsed files, tokenizers and findings into table rows, skipping the content that is already stored.

    `start_rules` begins to list the rules of a SentencePiece character map, and returns a function that waits for them.
    """

    def __init__(self, writer: Writer, start_rules: Callable[[str, bytes], Callable[[], Pack]]) -> None:
        self._start_rules = start_rules
        self._writer = writer
        self._present: set[tuple[str, str, str]] = set()
        self._new_contents: dict[str, dict[str, object]] = {}
        self._awaited_rules: list[Callable[[], Pack]] = []

    def commit(self) -> None:
        self._writer.flush()  # while the workers finish the character maps
        while self._awaited_rules:
            self._writer.add_pack(self._awaited_rules.pop()())
        self._writer.commit()
        # Now the store can answer, so a long run need not remember every key.
        self._present.clear()
        self._new_contents.clear()

    def contents_of(self, key: str) -> dict[str, object]:
        return self._new_contents.get(key) or contents_of(self._writer.reader, key)

    def _is_new(self, table: str, column: str, key: str, condition: str = "true") -> bool:
        """Return whether `table` lacks a row for `key`. It says so only once, so the caller must then write the row."""
        if (table, key, condition) in self._present:
            return False
        self._present.add((table, key, condition))
        if not self._writer.manifest.files(table):
            return True
        return not self._writer.reader.column(
            f"SELECT 1 FROM _stored_{table} WHERE {column} = ? AND {condition} LIMIT 1", [key]
        )

    def parsed_file(self, file: ParsedFile) -> None:
        # One content can be both a side file and, under another name, a vocabulary.
        as_read_now = f"reader_version = {READER_VERSION} AND format = {sql_string(file.format)}"
        if not self._is_new("readings", "content_key", file.identity.content_key, as_read_now):
            return
        row = _plain(file.identity) | {
            "reader_version": READER_VERSION,
            "format": file.format,
            "tokenizer_hash": self.tokenizer(file.tokenizer),
            "merges_hash": self._merges(file.merges),
            "details": _json(file.details),
        }
        self._writer.add_row("readings", row)

    def model_files(self, model_files: ModelFiles, facts: dict[str, Any], model: str, origin: str) -> None:
        """Store a model's files, unless identical files are already stored.

        `model` and `origin` are kept with them, so that `verify` can tell what a lost `revisions` file held.
        """
        if not self._is_new("bundles", "bundle_hash", model_files.key):
            return
        files = [
            _plain(file.identity)
            | {"file": file.name, "format": file.format, "is_primary": file.is_primary}
            | {"tokenizer_hash": self.tokenizer(file.tokenizer)}
            for file in model_files.files
        ]
        templates = [
            {"name": template.name, "file": template.file, "template_hash": self._template(template.template)}
            for template in model_files.templates
        ]
        row = {
            "bundle_hash": model_files.key,
            "tokenizer_hash": self.tokenizer(model_files.tokenizer),
            "embedding_rows": model_files.embedding_rows,
            "rows_source": model_files.rows_source,
            "files": files,
            "claims": _plain(model_files.claims),
            "templates": templates,
            "config": _json(model_files.config),
            "declarations": _json(model_files.declarations),
            "problems": _json(model_files.problems),
            "facts": _json(facts),
            "first_model": model,
            "first_origin": origin,
        }
        self._writer.add_row("bundles", row)
        self._new_contents[model_files.key] = contents_in(row)

    def check(
        self, facts: dict[str, Any], findings: Sequence[Any], rules: Sequence[str], rules_version: int, is_deep: bool
    ) -> None:
        """Store the findings for a model's files, replacing any earlier findings."""
        key = facts["bundle_hash"]
        if not self._make_room("checks", key):
            return
        severities = [finding.severity for finding in findings]
        row = {
            "bundle_hash": facts["bundle_hash"],
            "tokenizer_hash": facts["tokenizer_hash"],
            "rules_version": rules_version,
            "rules": rules,
            "is_deep": is_deep,
            **{f"{severity}s": severities.count(severity) for severity in ("error", "warning", "note")},
            "findings": [vars(finding) | {"evidence": _json(finding.evidence)} for finding in findings],
        }
        self._writer.add_row("checks", row)

    def traits(self, key: str, traits: dict[str, Any]) -> None:
        if self._make_room("handlings", key):
            if derived := traits.get("derived_map"):
                self._charsmap(*derived)
            self._writer.add_row("handlings", traits | {"bundle_hash": key})

    def _make_room(self, table: str, key: str) -> bool:
        """Delete the row of `table` for the model files with the hash `key`, so that a new row can be written.

        It returns False, and does nothing, if this commit has already written the new row.
        """
        if (table, key, "") in self._present:
            return False
        self._present.add((table, key, ""))
        if key not in self._new_contents:
            query = f"SELECT row_id FROM _stored_{table} WHERE bundle_hash = ?"
            self._writer.retire(self._writer.reader.column(query, [key]))
        return True

    def tokenizer(self, tokenizer: Tokenizer | None) -> str | None:
        if tokenizer is None or not self._is_new("tokenizers", "tokenizer_hash", tokenizer.key):
            return tokenizer.key if tokenizer else None
        self._vocabulary(tokenizer.vocabulary)
        for key, content in tokenizer.charsmaps.items():
            self._charsmap(key, content)
        for token, script in zip(tokenizer.layer, tokenizer.layer_table["script"].to_pylist(), strict=True):
            row = msgspec.structs.asdict(token) | {"tokenizer_hash": tokenizer.key, "script": script}
            self._writer.add_row("layers", row)
        stages = [_plain(stage) | {"config": _json(stage.config)} for stage in tokenizer.pipeline.stages]
        row = {
            "tokenizer_hash": tokenizer.key,
            "format": tokenizer.format,
            "vocab_hash": tokenizer.vocabulary.key,
            "merges_hash": self._merges(tokenizer.merges),
            "charsmap_hashes": list(tokenizer.charsmaps),
            "scheme": _json(tokenizer.scheme),
            "settings": _json(tokenizer.settings),
            "shadowed": _json(tokenizer.shadowed),
            "stages": stages,
            "hidden_ids": tokenizer.hidden_ids,
            "duplicates": _plain(tokenizer.duplicates),
            "missing_bytes": tokenizer.missing_bytes,
            "missing_effect": "dropped" if tokenizer.unknown_token is None else "unknown token",
        }
        self._writer.add_row("tokenizers", row)
        return tokenizer.key

    def _vocabulary(self, vocabulary: Vocabulary) -> None:
        if not self._is_new("vocabularies", "vocab_hash", vocabulary.key):
            return
        self._writer.add_row("vocabularies", summary_row(vocabulary))
        self._writer.add_pack(pack_of(vocabulary))
        self._writer.index_later(vocabulary.key, vocabulary.summary.size)

    def _merges(self, merges: Merges | None) -> str | None:
        if merges is not None and self._is_new("merges", "merges_hash", merges.key):
            self._writer.add_pack(pack_of(merges))
        return merges.key if merges else None

    def _charsmap(self, key: str, content: bytes) -> None:
        if self._is_new("charsmaps", "charsmap_hash", key):
            self._writer.add_row("charsmaps", {"charsmap_hash": key, "content": content})
            self._awaited_rules.append(self._start_rules(key, content))

    def _template(self, template: str) -> str:
        key = value_key(template)
        if self._is_new("templates", "template_hash", key):
            self._writer.add_row("templates", {"template_hash": key, "template": template})
        return key


def save_embedding_check(writer: Writer, revision: dict[str, Any], result: dict[str, Any]) -> None:
    """Store the result of `vocabdb weights` for a revision, replacing any earlier result.

    A result with only a verdict keeps the suspect tokens of an earlier full scan that reached the same verdict.
    """
    key = {column: revision[column] for column in ("model", "revision", "bundle_hash")}
    query = "FROM _stored_weighings WHERE model = ? AND revision = ?"
    earlier = writer.reader.dicts(query, [key["model"], key["revision"]])
    harmful = {token_id for found in result["findings"] for token_id in found["evidence"].get("ids", ())}
    row = result | key | {"suspects": [each | {"is_finding": each["id"] in harmful} for each in result["tokens"]]}
    for old in earlier:
        if not row["is_scanned"] and all(old[column] == row[column] for column in ("file", "verdict", "fit")):
            row |= {"is_scanned": old["is_scanned"], "suspects": old["suspects"]}
    writer.retire(old["row_id"] for old in earlier)
    writer.add_row("weighings", row | {"weighed_at": now()})
    writer.commit()
