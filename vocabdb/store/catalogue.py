"""Ready-made queries on the stored models, so that code outside the store need not know its tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vocabdb.errors import UsageError, suggestion
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store.reader import Reader
from vocabdb.store.views import public_views

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]
CHECKED_WITH = "checked_with"  # in the manifest's state: no stored findings are of older rules than these

# Commits go by their dates. A folder's dates say little, so its revisions go by when they were stored.
_IN_ORDER = """SELECT * FROM _stored_revisions WHERE model = ?
ORDER BY is_latest, coalesce(CASE WHEN starts_with(origin, 'hub:') THEN modified_at END, ingested_at), ingested_at"""


def revision_rows(reader: Reader, model: str) -> list[dict[str, Any]]:
    """Return the stored revisions of `model` as rows of the `revisions` table, oldest first."""
    return reader.dicts(_IN_ORDER, [model])


def revisions_named(reader: Reader, names: Sequence[str]) -> list[Row]:
    query = "SELECT * FROM _stored_revisions WHERE model IN (SELECT unnest(?))"
    return reader.dicts(query, [list(names)]) if names and reader.manifest.files("revisions") else []


def popular_names(reader: Reader, limit: int) -> list[str]:
    return reader.column("SELECT model FROM _latest ORDER BY downloads DESC NULLS FIRST LIMIT ?", [limit])


def models_of_size(reader: Reader, smallest: float, largest: float) -> list[str]:
    """Return the most downloaded model of each of the five commonest vocabularies with `smallest` to `largest` ids."""
    query = """SELECT first(model ORDER BY downloads DESC NULLS LAST, model) AS model FROM _latest
        WHERE vocab_size BETWEEN ? AND ? GROUP BY vocab_hash ORDER BY count(*) DESC, model LIMIT 5"""
    return reader.column(query, [smallest, largest])


def models_near_size(reader: Reader, rows: int, limit: int) -> list[str]:
    """Return the names of stored models whose vocabulary could fit an embedding matrix of `rows` rows.

    Each vocabulary is represented by its most downloaded model, and the likeliest come first.
    """
    query = """SELECT first(model ORDER BY downloads DESC NULLS LAST, model) FROM _latest
        WHERE vocab_size BETWEEN $rows * 0.5 AND $rows * 1.1 GROUP BY vocab_hash
        ORDER BY min(abs($rows - vocab_size)) // 512, count(*) DESC, 1 LIMIT $limit"""
    return reader.column(query, {"rows": rows, "limit": limit})


def models_by_tokenizer(reader: Reader) -> list[list[str]]:
    """Return the stored models' names, grouped by identical tokenizer and config, the most downloaded first."""
    query = """SELECT list(model ORDER BY downloads DESC NULLS LAST, model) FROM _latest l
        JOIN _stored_bundles USING (bundle_hash) WHERE l.tokenizer_hash IS NOT NULL
        GROUP BY l.tokenizer_hash, config ORDER BY max(downloads) DESC NULLS LAST, 1"""
    return reader.column(query)


def models_by_vocabulary(reader: Reader, highest_id: int) -> list[str]:
    """Return one model name for each stored vocabulary: those that reach `highest_id` first, then by downloads."""
    query = """SELECT first(model ORDER BY vocab_size > $id DESC, downloads DESC NULLS LAST, model) FROM _latest
        WHERE vocab_hash IS NOT NULL GROUP BY vocab_hash
        ORDER BY max(vocab_size) > $id DESC, max(downloads) DESC NULLS LAST, 1"""
    return reader.column(query, {"id": highest_id})


def known_files(reader: Reader, key: str) -> Row | None:
    """Return what is stored about the model files with the hash `key`, or None if they are not stored.

    The row has their `facts` and `problems`, and the `rules_version`, `rules` and `is_deep` of their last check.
    `is_whole` is false if the text of a config file was lost to damage.
    """
    query = """SELECT facts, problems, files, coalesce(rules_version, 0) AS rules_version, coalesce(rules, []) AS rules,
            coalesce(is_deep, false) AS is_deep
        FROM _stored_bundles LEFT JOIN (
            FROM _stored_checks WHERE bundle_hash = $key AND EXISTS (FROM _stored_handlings WHERE bundle_hash = $key)
        ) USING (bundle_hash) WHERE bundle_hash = $key"""
    row = reader.first(query, {"key": key}) if reader.manifest.files("bundles") else None
    if row is None:
        return None
    wanted = {file["content_key"] for file in row["files"]}
    held = reader.column("SELECT content_key FROM _stored_readings WHERE content_key IN ?", [list(wanted)])
    return row | {"facts": json.loads(row["facts"]), "is_whole": wanted <= {*held}}


def contents_of(reader: Reader, key: str) -> dict[str, object]:
    row = reader.first("SELECT * FROM _stored_bundles WHERE bundle_hash = ?", [key])
    return contents_in(row) if row else {}


def contents_in(row: Row) -> dict[str, object]:
    """Return the content hash of each of a stored model's files, by file name, from its `row` of `bundles`.

    Unlike the model's own hash, these stay the same when a newer release parses the files again.
    """
    broken = {problem["file"]: None for problem in json.loads(row["problems"])}
    files = {file["file"]: (file["content_key"], file["is_primary"]) for file in row["files"]}
    return {"": None if row["rows_source"] in files else row["embedding_rows"], **broken, **files}


def oldest_reader(reader: Reader, key: str) -> int:
    """Return the oldest parser version that read the model files with the hash `key`, or 0 if that is lost."""
    query = """SELECT coalesce(min(reader_version), 0) FROM _stored_readings WHERE content_key IN (
        SELECT unnest(files).content_key FROM _stored_bundles WHERE bundle_hash = ?)"""
    return int(reader.column(query, [key])[0])


def stored_check(reader: Reader, key: str) -> tuple[list[Row], Row] | None:
    """Return the stored findings and the row of `handlings` of the model files with the hash `key`.

    The result is None if no rule has run on those files, or if an older release stored too little.
    """
    query = """SELECT findings, templates, duplicate_kinds, byte_effects, lost_characters
        FROM _stored_checks JOIN _stored_handlings USING (bundle_hash)
        WHERE bundle_hash = ? AND len(rules) > 0 AND duplicate_kinds IS NOT NULL"""
    row = reader.first(query, [key])
    return None if row is None else (row["findings"], row)


def count_merges(reader: Reader, merges_key: str) -> int:
    return int(reader.column("SELECT count(*) FROM _stored_merges WHERE merges_hash = ?", [merges_key])[0])


def stale_models(reader: Reader, rules_version: int, rules: Sequence[str], deep: bool) -> dict[str, str]:
    """Return the models that `recheck` must check again, as one model name for each hash of model files.

    Those are the files on which `rules` have not all run in `rules_version` or, with `deep`, not on every token.
    """
    query = """SELECT bundle_hash, min(model) AS model FROM _stored_revisions ANTI JOIN (
            SELECT bundle_hash FROM _stored_checks SEMI JOIN _stored_handlings USING (bundle_hash)
            WHERE rules_version >= ? AND list_has_all(rules, ?::VARCHAR[]) AND (is_deep OR NOT ?)
        ) USING (bundle_hash) GROUP BY bundle_hash, vocab_hash ORDER BY vocab_hash"""
    return {row["bundle_hash"]: row["model"] for row in reader.dicts(query, [rules_version, list(rules), deep])}


def vocabularies_touching(reader: Reader, sketch: Sequence[int]) -> list[Row]:
    query = """SELECT bytes_hash, size, sketch FROM _stored_vocabularies
        WHERE list_has_any(sketch, ?::UINTEGER[]) AND vocab_hash IN (SELECT vocab_hash FROM _latest)"""
    return reader.dicts(query, [list(sketch)])


def models_with_vocabularies(reader: Reader, bytes_hashes: Sequence[str], but: str) -> list[Row]:
    query = """SELECT model, bytes_hash AS vocabulary, vocab_hash, tokenizer_hash, bundle_hash, vocab_size,
            embedding_rows, downloads
        FROM _latest JOIN _stored_vocabularies USING (vocab_hash) WHERE list_contains(?, bytes_hash) AND model <> ?"""
    return reader.dicts(query, [list(bytes_hashes), but])


def base_tokens(reader: Reader, vocab_hash: str) -> "pa.Table":
    return reader.arrow("SELECT id, bytes, kind FROM _vocab_tokens WHERE vocab_hash = ?", [vocab_hash])


def layer_tokens(reader: Reader, keys: list[str]) -> "pa.Table":
    """Return the added, special and other non-ordinary tokens of the tokenizers with the hashes `keys`.

    The rows are sorted by `owner`, which is the position of a token's tokenizer in `keys`.
    """
    query = """SELECT list_position($keys, tokenizer_hash) - 1 AS owner, id, bytes FROM _stored_layers
        WHERE tokenizer_hash IN $keys AND NOT is_filler ORDER BY owner"""
    return reader.arrow(query, {"keys": keys})


def count_stale(reader: Reader) -> int:
    """Count the models whose stored findings were made by an older version of the rules.

    No query runs if the store's manifest.json says that there are none.
    """
    if reader.manifest.state.get(CHECKED_WITH, 0) >= RULES_VERSION or not reader.manifest.files("checks"):
        return 0
    return int(reader.column("SELECT count(*) FROM checks WHERE is_stale")[0])


def pipelines_with_merges(reader: Reader, merges_key: str) -> list[Row]:
    """Return the commonest pre-tokenizers among the stored tokenizer.json files whose merges hash to `merges_key`.

    Each row has the pre-tokenizer's `stages`, and the name of a `model` that uses it.
    """
    query = """SELECT arg_max(model, (coalesce(downloads, 0), model)) AS model,
            list_filter(stages, lambda stage: stage.stage = 'pre_tokenizer') AS stages
        FROM _stored_tokenizers t JOIN _latest USING (tokenizer_hash)
        WHERE merges_hash = ? AND t.format = 'tokenizer.json' GROUP BY 2 ORDER BY count(*) DESC, 1 LIMIT 8"""
    return reader.dicts(query, [merges_key]) if reader.manifest.files("tokenizers") else []


def status_of(reader: Reader, model: str) -> str | None:
    """Return why a stored Hub model is out of date, such as `behind` or `deleted`, or None if it is current."""
    if not reader.manifest.files("repos"):
        return None
    return next(iter(reader.column("SELECT status FROM _outdated WHERE model = ?", [model])), None)


@dataclass(frozen=True)
class Column:
    """A column of a view or table macro, as `vocabdb schema` lists it."""

    view: str
    column: str
    type: str
    description: str


def columns_of(reader: Reader, view: str | None) -> list[Column]:
    views = public_views()
    if view is not None and view not in views:
        raise UsageError(f"there is no view named {view}.{suggestion(view, views)}")
    columns = []
    for own in [views[view]] if view else views.values():
        arguments = ", ".join("''::BLOB" if own.name == "find_bytes" else "''" for _ in own.parameters)
        source = f"{own.name}({arguments})" if arguments else own.name
        for row in reader.dicts(f"DESCRIBE SELECT * FROM {source}"):
            name = row["column_name"]
            columns.append(Column(own.name, name, row["column_type"], own.describe(name)))
    return columns
