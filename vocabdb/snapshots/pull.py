"""The `pull` command: merges a published database (a snapshot) into the store, in a single commit."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import duckdb
import msgspec
import pyarrow as pa

from vocabdb.progress import Progress
from vocabdb.rules_version import RULES_VERSION
from vocabdb.snapshots import Pulled
from vocabdb.snapshots.index import INDEX_NAME, Index, damaged
from vocabdb.snapshots.models import merge_models
from vocabdb.snapshots.parts import PartTaker
from vocabdb.snapshots.sources import Source
from vocabdb.snapshots.staging import Staging
from vocabdb.snapshots.workbench import Workbench, open_workbench
from vocabdb.store.catalogue import CHECKED_WITH
from vocabdb.store.repo_metadata import refresh_revisions
from vocabdb.store.repos import PASSING_REASONS, SNAPSHOT_ENDS
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer
from vocabdb.text import counted

# Each pull compares all of these with the store, so their files are kept.
_LISTS = ("revisions", "repos", "sightings")
_OWN_FILES = """SELECT bundle_hash FROM own_revisions
    WHERE run IS DISTINCT FROM {run} AND run NOT IN (SELECT run FROM own_runs WHERE command = 'pull')"""
_WITHDRAWN = """SELECT DISTINCT model FROM own_revisions WHERE origin IN (
    SELECT 'hub:' || repo FROM own_sightings ANTI JOIN their_sightings USING (repo)
    WHERE snapshot = '{publisher}' AND access IS NOT NULL) ORDER BY model"""
# For each table, the rows to take. `o` is the store's row, if it has one.
_NEWER = {
    "checks": f"""SELECT t.* REPLACE (o.row_id AS row_id) FROM their_checks t LEFT JOIN own_checks o USING (bundle_hash)
        SEMI JOIN own_revisions USING (bundle_hash)
        WHERE o.row_id IS NULL OR (t.rules_version, len(t.rules)) > (o.rules_version, len(o.rules))
            AND bundle_hash NOT IN ({_OWN_FILES})""",
    "handlings": """SELECT t.* REPLACE (o.row_id AS row_id) FROM their_handlings t
        LEFT JOIN own_handlings o USING (bundle_hash) SEMI JOIN own_revisions USING (bundle_hash)
        WHERE o.row_id IS NULL OR o.templates IS NULL AND t.templates IS NOT NULL
            OR o.duplicate_kinds IS NULL AND t.duplicate_kinds IS NOT NULL""",
    "weighings": """SELECT t.* REPLACE (o.row_id AS row_id) FROM (
            SELECT w.* REPLACE (coalesce(name, model) AS model) FROM their_weighings w LEFT JOIN names USING (model)
        ) t SEMI JOIN own_revisions USING (model, revision, bundle_hash)
        LEFT JOIN own_weighings o USING (model, revision) WHERE o.row_id IS NULL""",
    "repos": f"""SELECT t.* REPLACE (o.row_id AS row_id,
            list_concat(o.scopes, [s FOR s IN t.scopes IF NOT coalesce(list_contains(o.scopes, s), false)]) AS scopes)
        FROM their_repos t LEFT JOIN own_repos o USING (repo)
        WHERE o.row_id IS NULL OR t.modified_at > o.modified_at
            OR t.sha IS NOT DISTINCT FROM o.sha AND t.state <> o.state
            AND (t.state = 'renamed' OR t.state <> 'queued'
                AND (o.state IN ('queued', 'awaiting-base') OR o.reason IN {PASSING_REASONS}))""",
    # A repo that the snapshot no longer has may have been closed, so it must not be published on.
    "sightings": """SELECT t.* REPLACE (o.row_id AS row_id, '{publisher}' AS snapshot)
        FROM their_sightings t LEFT JOIN own_sightings o USING (repo)
        WHERE o.row_id IS NULL OR t.seen_at > o.seen_at OR o.access IS NULL
        UNION ALL SELECT * REPLACE (NULL AS access) FROM own_sightings ANTI JOIN their_sightings USING (repo)
        WHERE snapshot = '{publisher}' AND access IS NOT NULL""",
}


def pull(
    writer: Writer, source: Source, index: Index, progress: Progress | None, notify: Callable[[str], None]
) -> Pulled:
    result = Pulled(writer.manifest.next_run)
    started_at = now()
    state = writer.manifest.state
    writer.manifest.next_run += 1
    before = state.setdefault("pulled", {}).get(index.publisher, {})
    seen_hashes = set(before.get("files", ()))
    dated = index.changed_at or index.ends or datetime.min.replace(tzinfo=UTC)
    result.is_older = "dated" in before and dated < datetime.fromisoformat(before["dated"])
    seen = {entry for entry in index.files if entry.sha256[:16] in seen_hashes}
    staging = Staging(writer.root, source, index, progress)
    staging.expect(set(index.files) - seen | {*index.of(*_LISTS)})
    try:
        with open_workbench(writer) as bench:
            _merge(bench, PartTaker(bench, staging, index, seen), index, result)
    except BaseException as error:
        writer.discard()
        is_theirs = isinstance(error, duckdb.Error | pa.ArrowException) and not isinstance(error, duckdb.IOException)
        if is_theirs:
            raise damaged(source.place(INDEX_NAME), f"names a file that cannot be read ({error})") from error
        raise
    result.bytes = staging.bytes
    if not result.is_older:
        marks = _carry_on(state, index, before.get("scopes", {}))
        files = [entry.sha256[:16] for entry in index.files]
        state["pulled"][index.publisher] = {"files": files, "scopes": marks, "dated": dated.isoformat()}
    tally = {"stored": len(result.added) + len(result.updated), "skipped": result.unchanged, "failed": 0}
    spent = {"api_requests": 0, "file_requests": 0, "bytes": result.bytes}
    times = {"started_at": started_at, "finished_at": now()}
    writer.add_row("runs", {"run": result.run, "command": "pull"} | times | tally | spent)
    writer.commit()
    staging.drop_all_but(index.of(*_LISTS))
    refresh_revisions(writer)
    for model, name in result.renamed.items():
        notify(f"you have another model named {model}, so the snapshot's is stored as {name}")
    if result.is_older:
        notify("this snapshot is older than one that you have pulled from its publisher, so yours stays the newer")
    if result.withdrawn:
        notify(
            f"the snapshot no longer has {counted(len(result.withdrawn), 'model')}, such as {result.withdrawn[0]}; "
            "your copy stays, and `vocabdb sync --reconcile` asks the Hub what became of each"
        )
    return result


def _merge(bench: Workbench, taker: PartTaker, index: Index, result: Pulled) -> None:
    state = bench.writer.manifest.state
    had_checks = bool(bench.files("checks"))
    for table in _LISTS:
        taker.stage(table, with_seen=True)
    merge_models(bench, result)
    taker.take_all()
    # What an older snapshot lacks was not withdrawn, and what it calls public may have been since.
    result.withdrawn = [] if result.is_older else bench.column(_WITHDRAWN.format(publisher=index.publisher))
    for table in (table for table in _NEWER if not (result.is_older and table in _LISTS)):
        bench.append(table, _NEWER[table].format(run=result.run, publisher=index.publisher))
    oldest = bench.column("SELECT min(rules_version) FROM their_checks")[0]
    state[CHECKED_WITH] = min(state.get(CHECKED_WITH, 0) if had_checks else RULES_VERSION, oldest or RULES_VERSION)


def _carry_on(state: dict[str, Any], index: Index, taken_before: dict[str, Any]) -> dict[str, Any]:
    """Let `sync` resume listing the Hub where the snapshot's publisher stopped, and return the positions adopted.

    A sync scope in which this store has made progress of its own keeps its position.
    """
    present = datetime.now(UTC)
    if index.ends is not None:
        state[SNAPSHOT_ENDS] = min(index.ends, present).isoformat()
    own = state.setdefault("scopes", {})
    taken = {
        key: msgspec.json.decode(msgspec.json.encode(mark))
        for key, mark in index.scopes.items()
        if own.get(key) in (None, taken_before.get(key)) and max(mark.floor, mark.watermark or mark.floor) <= present
    }
    own |= taken
    return taken
