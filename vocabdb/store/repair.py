"""The `verify --repair` command: rebuilds what damaged files held, and drops only the models that it cannot."""

import shutil
from collections.abc import Callable, Collection

from vocabdb.errors import StoreError
from vocabdb.store import compaction, verify
from vocabdb.store.compaction import index_files
from vocabdb.store.manifest import ASIDE_FOLDER, DATA_FOLDER, UNINDEXED, UNREADABLE
from vocabdb.store.parquet import Pack, pack_of
from vocabdb.store.reader import Reader
from vocabdb.store.repos import forget_watermarks, requeue_lost
from vocabdb.store.save import summary_row
from vocabdb.store.tables import TABLES
from vocabdb.store.writer import Writer
from vocabdb_ingest import Vocabulary

_SOUND_READINGS = """SELECT content_key FROM _stored_readings
    WHERE (tokenizer_hash IS NULL OR tokenizer_hash IN (SELECT tokenizer_hash FROM _stored_tokenizers))
    AND (merges_hash IS NULL OR merges_hash IN (SELECT merges_hash FROM _stored_merges))"""


def repair(writer: Writer, pack_rules: Callable[[str, bytes], Pack]) -> None:
    """Repair a store that has damaged or missing files, keeping every model that can be saved.

    It is one commit, so a kill leaves the damage in plain sight. Lost findings are left for `recheck` to compute.
    """
    broken = verify.broken_files(writer.root, writer.manifest)
    for file, (_, problem) in broken.items():
        if problem == UNREADABLE:
            path = writer.root / DATA_FOLDER / file.name
            raise StoreError(f"{path} cannot be read, and may be intact; check its permissions and the disk")
    writer.manifest.tables = verify.without(writer.manifest, broken).tables
    for part in verify.salvage(writer.root, broken):
        writer.add_pack(pack_of(part))
    writer.manifest.state.pop(UNINDEXED, None)  # whatever `token_index` lacks is indexed below
    _derive_lost_tables(writer, pack_rules)
    dropped = _drop_incomplete(writer)
    _settle_latest(writer)
    requeue_lost(writer, _so_far(writer), dropped)
    if any(table == "repos" for table, _ in broken.values()):
        forget_watermarks(writer)
    for file, (_, problem) in broken.items():
        if problem == "damaged":
            (writer.root / ASIDE_FOLDER).mkdir(exist_ok=True)
            shutil.copyfile(writer.root / DATA_FOLDER / file.name, writer.root / ASIDE_FOLDER / file.name)
    writer.commit()
    for file in broken:
        (writer.root / DATA_FOLDER / file.name).unlink(missing_ok=True)


def _so_far(writer: Writer) -> Reader:
    writer.flush()
    return Reader(writer.root, writer.manifest)


def _derive_lost_tables(writer: Writer, pack_rules: Callable[[str, bytes], Pack]) -> None:
    reader = _so_far(writer)
    lacking = "SELECT DISTINCT vocab_hash FROM _stored_vocab_tokens EXCEPT SELECT vocab_hash FROM _stored_{}"
    for key in reader.column(lacking.format("vocabularies")):
        query = "SELECT id, token, bytes, kind, score FROM _vocab_tokens WHERE vocab_hash = ? ORDER BY id"
        writer.add_row("vocabularies", summary_row(Vocabulary.from_entries(reader.arrow(query, [key]))))
    for row in reader.dicts("FROM _stored_charsmaps ANTI JOIN _stored_charsmap_rules USING (charsmap_hash)"):
        writer.add_pack(pack_rules(row["charsmap_hash"], row["content"]))
    if keys := reader.column(lacking.format("token_index")):
        index = index_files(writer.root, writer.manifest.files("vocab_tokens"), keys)
        writer.add_files("token_index", index)


def _drop_incomplete(writer: Writer) -> list[str]:
    """Delete the revisions whose data was lost, and return where each came from (its Hub repo or path).

    Every row that points to the lost data goes too, or `ingest` would think that the data is still stored.
    """
    reader = _so_far(writer)
    loss = verify.loss_of(reader, [])
    writer.retire(int(row["row_id"]) for row in loss.revisions)
    tokenizers = set(reader.column("SELECT tokenizer_hash FROM _stored_tokenizers")) - {*loss.tokenizers}
    vocabularies = """SELECT vocab_hash FROM _stored_vocab_tokens
        UNION SELECT vocab_hash FROM _stored_vocabularies WHERE size = 0"""
    _keep(writer, ("tokenizers", "layers"), "tokenizer_hash", tokenizers)
    _keep(writer, ("vocabularies", "token_index"), "vocab_hash", reader.column(vocabularies))
    _keep(writer, ("bundles", "checks", "handlings"), "bundle_hash", loss.sound_bundles)
    _keep(writer, ("charsmap_rules",), "charsmap_hash", reader.column("SELECT charsmap_hash FROM _stored_charsmaps"))
    without_rules = """SELECT row_id FROM _stored_handlings
        ANTI JOIN _stored_charsmaps ON derived_hash = charsmap_hash WHERE derived_hash IS NOT NULL"""
    writer.retire(_so_far(writer).column(without_rules))  # so that `recheck` derives them again
    _keep(writer, ("readings",), "content_key", _so_far(writer).column(_SOUND_READINGS))
    return [row["origin"] for row in loss.revisions]


def _keep(writer: Writer, tables: tuple[str, ...], column: str, keys: Collection[str]) -> None:
    for name in tables:
        if set(_so_far(writer).column(f"SELECT DISTINCT {column} FROM _stored_{name}")).difference(keys):
            for batch in list(compaction.batches_to_merge(writer.manifest.files(name))):
                compaction.rewrite(writer.root, writer.manifest, TABLES[name], batch, keep=(column, keys))


def _settle_latest(writer: Writer) -> None:
    """Mark exactly one revision of each model as its latest after a repair, and delete superseded rows.

    Losing the list of deleted rows (`retired`) brings old rows back, and losing a revision can leave a model with no
    latest.
    """
    reader = _so_far(writer)
    rows = reader.dicts(
        """SELECT *, row_number() OVER (PARTITION BY model, revision ORDER BY row_id DESC) > 1 AS is_stale,
            row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, row_id DESC) = 1 AS should_lead
        FROM _stored_revisions QUALIFY is_stale OR should_lead <> is_latest"""
    )
    for row in rows:
        writer.retire([row["row_id"]])
        if not row["is_stale"]:
            writer.add_row("revisions", row | {"is_latest": row["should_lead"]})
    keys = {"checks": "bundle_hash", "handlings": "bundle_hash", "weighings": "model, revision", "runs": "run"}
    keys |= {"repos": "repo", "sightings": "repo"}
    for table, key in keys.items():
        query = f"SELECT row_id FROM _stored_{table} QUALIFY row_id < max(row_id) OVER (PARTITION BY {key})"
        writer.retire(reader.column(query))
