"""The tables' columns in older versions of the store's format, and the SQL that converts them to the current ones."""

from dataclasses import dataclass, replace
from pathlib import Path

from vocabdb.store.tables import HANDLING_SINCE_4, TABLES, TEMPLATE_TRAITS, Table

FORMAT_VERSION = 4


@dataclass(frozen=True)
class _Migration:
    """One change to a stored table, made in format `version`.

    `columns` is the SELECT list that converts rows of the version before. `added` declares the columns that those lack.
    """

    version: int
    table: str
    columns: str
    added: str = ""


_MIGRATIONS = (
    # Nobody noted who could read a revision. It is published once the Hub is seen to show its commit to all.
    _Migration(3, "revisions", "*, NULL::VARCHAR AS access", ", access VARCHAR"),
    # `seen_at` was the time of the last change, so nothing says when the access was last confirmed.
    _Migration(
        3,
        "sightings",
        "* REPLACE (TIMESTAMP '2000-01-01' AS seen_at), NULL::VARCHAR AS public_sha",
        ", public_sha VARCHAR",
    ),
    # Format 2 kept a finding's repair inside its evidence, and format 1 had none.
    _Migration(
        3,
        "checks",
        """* REPLACE ([{
            rule: f.rule, severity: f.severity, message: f.message, hurts: f.hurts, fix: f.fix,
            evidence: json_merge_patch(f.evidence, '{"repair": null, "why_none": null}')::VARCHAR,
            repair: f.evidence ->> 'repair', why_none: f.evidence ->> 'why_none'
        } FOR f IN findings] AS findings)""",
        ", repair VARCHAR, why_none VARCHAR",
    ),
    # `unreachable-token` ran only under `--deep`.
    _Migration(3, "checks", "*, list_contains(rules, 'unreachable-token') AS is_deep", ", is_deep BOOLEAN"),
    # Templates were not studied. `recheck` does it.
    _Migration(3, "handlings", f"*, NULL::{TEMPLATE_TRAITS} AS templates", f", templates {TEMPLATE_TRAITS}"),
    # Format 1 gave up on a repo by leaving it no `retry_at`, and format 2 kept those rows.
    _Migration(
        3,
        "repos",
        """* REPLACE (coalesce(retry_at, if(state = 'failed' AND reason IN (
            'unreachable', 'server-error', 'hash-mismatch', 'refused', 'gated', 'private', 'deleted', 'not-found',
            'crashed', 'timed-out'
        ), TIMESTAMP '2000-01-01', NULL)) AS retry_at)""",
    ),
    # `recheck` fills these.
    _Migration(4, "handlings", f"*, unnest(NULL::STRUCT({HANDLING_SINCE_4}))", f", {HANDLING_SINCE_4}"),
)


def _since(table: str, version: int) -> list[_Migration]:
    return [each for each in _MIGRATIONS if each.table == table and each.version > version]


def has_changed(table: str, version: int) -> bool:
    return bool(_since(table, version))


def migrated(table: str, version: int, query: str) -> str:
    """Wrap `query`, which reads files of `table` in format `version`, so that it gives the current columns."""
    for migration in _since(table, version):
        query = f"SELECT {migration.columns} FROM ({query})"
    return query


def table_as_of(table: str, version: int) -> Table:
    """Return the schema that `table` had in `version` of the store's format."""
    older = TABLES[table]
    for migration in _since(table, version):
        older = replace(older, columns=older.columns.replace(migration.added, ""))
    return older


def version_of_file(table: str, path: Path) -> int:
    """Infer a Parquet file's format version from its columns, for a store that has lost its manifest.json.

    Of the versions that fit, the newest is returned.
    """
    import pyarrow.parquet as pq

    names = {name for column in pq.ParquetFile(path).schema for name in column.path.split(".")}
    lacking = (each for each in _since(table, 0) if each.added and each.added.split()[1] not in names)
    return min((migration.version - 1 for migration in lacking), default=FORMAT_VERSION)


def has_checksum(version: int) -> bool:
    """Return whether manifest.json has a checksum in `version` of the store's format."""
    return version > 1
