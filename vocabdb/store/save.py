"""Records to rows. Whatever has a content key is written only if the store lacks it."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.check.findings import CheckResult
from vocabdb.store.writer import Writer
from vocabdb_ingest.model.digests import value_key
from vocabdb_ingest.model.parts import Merges, Vocabulary
from vocabdb_ingest.model.records import READER_VERSION, ModelFiles, ParsedFile
from vocabdb_ingest.model.tokenizer import Tokenizer


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, builtin_types=(bytes,))


def _keyed(table: pa.Table, column: str, key: str) -> pa.Table:
    return table.append_column(column, pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [key]))


class Saver:
    """`decompile` starts on a character map's rules, and gives a function that waits for them."""

    def __init__(self, writer: Writer, decompile: Callable[[bytes], Callable[[], pa.Table]]) -> None:
        self._decompile = decompile
        self._writer = writer
        self._present: set[tuple[str, str]] = set()
        self._awaited_rules: dict[str, Callable[[], pa.Table]] = {}

    def commit(self) -> None:
        self._writer.flush()  # while the workers finish the character maps
        while self._awaited_rules:
            key, wait = self._awaited_rules.popitem()
            self._writer.add_table("charsmap_rules", _keyed(wait(), "charsmap_hash", key))
        self._writer.commit()
        # Now the store can answer, so a long run need not remember every key.
        self._present.clear()

    def _is_new(self, table: str, column: str, key: str, condition: str = "true") -> bool:
        """True once for a key that the store lacks: the caller must then write it."""
        if (table, key) in self._present:
            return False
        self._present.add((table, key))
        if not self._writer.manifest.files(table):
            return True
        return not self._writer.reader.column(
            f"SELECT 1 FROM _stored_{table} WHERE {column} = ? AND {condition} LIMIT 1", [key]
        )

    def reading(self, file: ParsedFile) -> None:
        is_current = f"reader_version = {READER_VERSION}"
        if not self._is_new("readings", "content_key", file.identity.content_key, is_current):
            return
        row = _plain(file.identity) | {
            "reader_version": READER_VERSION,
            "format": file.format,
            "tokenizer_hash": self.tokenizer(file.tokenizer),
            "merges_hash": self._merges(file.merges),
            "details": _json(file.details),
        }
        self._writer.add_row("readings", row)

    def model_files(self, model_files: ModelFiles, facts: dict[str, Any], model: str, origin: str) -> bool:
        """Say whether it was new. The name and origin let `verify` tell what a lost `revisions` file held."""
        if not self._is_new("bundles", "bundle_hash", model_files.key):
            return False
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
        return True

    def check(self, facts: dict[str, Any], check: CheckResult, rules_version: int, is_new_bundle: bool) -> None:
        """Store a bundle's findings, in place of any that it has."""
        key = facts["bundle_hash"]
        if ("checks", key) in self._present:
            return
        self._present.add(("checks", key))
        if not is_new_bundle:
            query = "SELECT row_id FROM _stored_checks WHERE bundle_hash = ?"
            self._writer.retire(self._writer.reader.column(query, [key]))
        severities = [finding.severity for finding in check.findings]
        row = {
            "bundle_hash": facts["bundle_hash"],
            "tokenizer_hash": facts["tokenizer_hash"],
            "rules_version": rules_version,
            "rules": check.rules,
            **{f"{severity}s": severities.count(severity) for severity in ("error", "warning", "note")},
            "findings": [vars(finding) | {"evidence": _json(finding.evidence)} for finding in check.findings],
        }
        self._writer.add_row("checks", row)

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
        summary = _plain(vocabulary.summary) | {"vocab_hash": vocabulary.key}
        self._writer.add_row("vocabularies", summary)
        tokens = _keyed(vocabulary.table, "vocab_hash", vocabulary.key)
        raw = pc.if_else(pc.is_null(tokens["text"]), tokens["bytes"], pa.scalar(None, pa.binary()))
        self._writer.add_table("vocab_tokens", tokens.append_column("raw", raw))
        self._writer.add_table("token_index", tokens)

    def _merges(self, merges: Merges | None) -> str | None:
        if merges is not None and self._is_new("merges", "merges_hash", merges.key):
            ranked = merges.table.append_column("rank", pa.array(np.arange(len(merges.table), dtype=np.int32)))
            self._writer.add_table("merges", _keyed(ranked, "merges_hash", merges.key))
        return merges.key if merges else None

    def _charsmap(self, key: str, content: bytes) -> None:
        if self._is_new("charsmaps", "charsmap_hash", key):
            self._writer.add_row("charsmaps", {"charsmap_hash": key, "content": content})
            self._awaited_rules[key] = self._decompile(content)

    def _template(self, template: str) -> str:
        key = value_key(template)
        if self._is_new("templates", "template_hash", key):
            self._writer.add_row("templates", {"template_hash": key, "template": template})
        return key
