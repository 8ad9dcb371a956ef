"""The `rm` and `compact` commands: remove revisions from the store, and reclaim disk space."""

from dataclasses import dataclass

from vocabdb.store import compaction
from vocabdb.store.manifest import UNINDEXED, own_files, require_intact
from vocabdb.store.parquet import FAST
from vocabdb.store.tables import NEEDED, TABLES
from vocabdb.store.writer import Writer

# Checkpoint headers belong to no model. They are tiny, and each saves the nightly job a request.
_ALSO_KEPT = {"content_key": "UNION SELECT content_key FROM _stored_readings WHERE format = 'weights'"}


@dataclass(frozen=True)
class Compaction:
    """The result of `compact`: the number and the size of the store's files, before and after."""

    files_before: int
    files_after: int
    bytes_before: int
    bytes_after: int


def remove_revisions(writer: Writer, rows: list[dict[str, object]]) -> None:
    """Delete the revisions in `rows`. If a model loses its latest revision, the newest one left becomes the latest."""
    gone = [row["row_id"] for row in rows]
    survivors = writer.reader.dicts(
        """SELECT * FROM _stored_revisions WHERE model IN (SELECT unnest($models)) AND NOT row_id IN $gone
        QUALIFY row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, ingested_at DESC) = 1""",
        {"models": [row["model"] for row in rows], "gone": gone},
    )
    writer.retire(int(str(row_id)) for row_id in gone)
    for survivor in survivors:
        if not survivor["is_latest"]:
            writer.retire([survivor["row_id"]])
            writer.add_row("revisions", survivor | {"is_latest": True})
    writer.flush()
    # The rows go for good, so that no loss of the `retired` table can bring them back.
    table = TABLES["revisions"]
    compaction.rewrite(
        writer.root, writer.manifest, table, writer.manifest.files(table.name), drops_retired=True, level=FAST
    )
    writer.commit()


def compact(writer: Writer, grace: float) -> Compaction:
    """Merge each table's Parquet files, drop the data that no revision needs, and delete the superseded files."""
    require_intact(writer.root, writer.manifest.all_files())  # a damaged row could make a part look unneeded
    before = own_files(writer.root)
    bytes_before = sum(path.stat().st_size for path in before)
    keep: dict[str, compaction.Keep] = {}
    for column, (tables, query) in NEEDED.items():
        needed = set(writer.reader.column(f"SELECT DISTINCT * FROM ({query} {_ALSO_KEPT.get(column, '')})")) - {None}
        stored = f"SELECT DISTINCT {column} FROM _stored_{{}}"
        if any(set(writer.reader.column(stored.format(table))) - needed for table in tables):
            keep |= dict.fromkeys(tables, (column, needed))
    manifest = writer.manifest
    if "vocab_tokens" in keep:
        unindexed = manifest.state.get(UNINDEXED, {}).items()
        manifest.state[UNINDEXED] = {key: size for key, size in unindexed if key in keep["vocab_tokens"][1]}
    if manifest.files("retired"):
        compaction.drop_retired(writer.root, manifest)
    for table in TABLES.values():
        for batch in list(compaction.batches_to_merge(manifest.files(table.name))):
            if len(batch) > 1 or table.name in keep or not batch[0].is_compacted:
                compaction.rewrite(writer.root, manifest, table, batch, keep=keep.get(table.name))
    writer.publish()
    writer.sweep(grace)
    after = own_files(writer.root)
    return Compaction(len(before), len(after), bytes_before, sum(path.stat().st_size for path in after))
