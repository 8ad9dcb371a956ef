"""`verify`: which files are damaged, and which models they took with them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocabdb.store import upkeep
from vocabdb.store.manifest import DATA_FOLDER, DataFile, Manifest
from vocabdb.store.parquet import sha256_of
from vocabdb.store.snapshot import Snapshot
from vocabdb.store.writer import Writer

# The revisions that lack a part. Each part is written whole into one file, so it is there or it is not.
_INCOMPLETE = """
WITH sound_tokenizers AS (
    SELECT tokenizer_hash FROM _stored_tokenizers t
    SEMI JOIN _stored_vocabularies v USING (vocab_hash)
    WHERE (vocab_hash IN (SELECT vocab_hash FROM _stored_vocabularies WHERE size = 0)
        OR vocab_hash IN (SELECT vocab_hash FROM _stored_vocab_tokens)
        AND vocab_hash IN (SELECT vocab_hash FROM _stored_token_index))
    AND (merges_hash IS NULL OR NOT $merges OR merges_hash IN (SELECT merges_hash FROM _stored_merges))
    AND (NOT $layers OR tokenizer_hash IN (SELECT tokenizer_hash FROM _stored_layers))
    AND list_has_all((SELECT coalesce(list(charsmap_hash), []) FROM _stored_charsmaps
        WHERE NOT $charsmap_rules OR charsmap_hash IN (SELECT charsmap_hash FROM _stored_charsmap_rules)
    ), charsmap_hashes)
), parts AS (
    SELECT bundle_hash, unnest(list_append([f.tokenizer_hash FOR f IN files], tokenizer_hash)) AS tokenizer_hash,
        unnest([t.template_hash FOR t IN templates]) AS template_hash
    FROM _stored_bundles
), sound_bundles AS (
    SELECT bundle_hash FROM parts GROUP BY bundle_hash
    HAVING bool_and((tokenizer_hash IS NULL OR tokenizer_hash IN (FROM sound_tokenizers))
        AND (template_hash IS NULL OR template_hash IN (SELECT template_hash FROM _stored_templates)))
)
SELECT row_id, model, origin FROM _stored_revisions
WHERE bundle_hash NOT IN (FROM sound_bundles) OR bundle_hash NOT IN (SELECT bundle_hash FROM _stored_checks)
ORDER BY model
"""


@dataclass(frozen=True)
class Damage:
    """`models` maps each model that must be ingested again to where it came from."""

    file: str
    table: str
    problem: str
    models: dict[str, str]


def find_damage(root: Path, manifest: Manifest) -> list[Damage]:
    broken = _broken_files(root, manifest)
    if not broken:
        return []
    models = {row["model"]: row["origin"] for row in _incomplete(root, manifest, broken)}
    lost = _models_with_lost_revisions(root, manifest, broken)
    return [
        Damage(f"{DATA_FOLDER}/{file.name}", table, problem, lost if table == "revisions" else models)
        for file, (table, problem) in broken.items()
    ]


def repair(writer: Writer) -> None:
    """Drop the damaged files and the models that need them, so that ingest reads those afresh."""
    broken = _broken_files(writer.root, writer.manifest)
    if not broken:
        return
    incomplete = _incomplete(writer.root, writer.manifest, broken)
    writer.manifest.tables = _without(writer.manifest, broken).tables
    # A reading may point to a part that is gone. They are only a cache, so all of them go.
    writer.manifest.tables["readings"] = []
    writer.retire(row["row_id"] for row in incomplete)
    writer.publish()
    writer.commit()
    _settle_latest(writer)
    upkeep.compact(writer, grace=0)


def _settle_latest(writer: Writer) -> None:
    """Losing `retired` brings old rows back, and losing a revision can leave a model with no latest."""
    rows = writer.reader.dicts(
        """SELECT *, row_number() OVER (PARTITION BY model, revision ORDER BY row_id DESC) > 1 AS is_stale,
            row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, row_id DESC) = 1 AS should_lead
        FROM _stored_revisions QUALIFY is_stale OR should_lead <> is_latest"""
    )
    for row in rows:
        writer.retire([row["row_id"]])
        if not row["is_stale"]:
            writer.add_row("revisions", row | {"is_latest": row["should_lead"]})
    for table, key in (("checks", "bundle_hash"), ("runs", "run"), ("repos", "repo")):
        query = f"SELECT row_id FROM _stored_{table} QUALIFY row_id < max(row_id) OVER (PARTITION BY {key})"
        writer.retire(writer.reader.column(query))
    writer.commit()


def _broken_files(root: Path, manifest: Manifest) -> dict[DataFile, tuple[str, str]]:
    broken = {}
    for table, files in manifest.tables.items():
        for file in files:
            try:
                if sha256_of(root / DATA_FOLDER / file.name) != file.sha256:
                    broken[file] = (table, "damaged")
            except OSError:
                broken[file] = (table, "missing")
    return broken


def _without(manifest: Manifest, broken: dict[DataFile, tuple[str, str]]) -> Manifest:
    tables = {name: [file for file in files if file not in broken] for name, files in manifest.tables.items()}
    return replace(manifest, tables=tables)


def _query(root: Path, manifest: Manifest, query: str, params: dict[str, bool] | None = None) -> list[dict[str, Any]]:
    with Snapshot(root, manifest).cursor(query) as cursor:
        return list(cursor.sql(query, params=params).to_arrow_table().to_pylist())


def _incomplete(root: Path, manifest: Manifest, broken: dict[DataFile, tuple[str, str]]) -> list[dict[str, Any]]:
    # These parts can be empty, so their absence counts only if their table has lost a file.
    hit = {table for table, _ in broken.values()}
    params = {table: table in hit for table in ("merges", "layers", "charsmap_rules")}
    return _query(root, _without(manifest, broken), _INCOMPLETE, params)


def _models_with_lost_revisions(
    root: Path, manifest: Manifest, broken: dict[DataFile, tuple[str, str]]
) -> dict[str, str]:
    """The names were in the lost file. Each bundle keeps the one that it was first stored under."""
    query = "SELECT first_model, first_origin FROM _stored_bundles ANTI JOIN _stored_revisions USING (bundle_hash)"
    return {row["first_model"]: row["first_origin"] for row in _query(root, _without(manifest, broken), query)}
