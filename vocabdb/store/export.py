"""The `export` command: writes the whole database as one DuckDB file, or as a Parquet file for each view."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb

from vocabdb.disk.backups import keep_replaced
from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import StoreError, UsageError
from vocabdb.store.connection import STORED_PREFIX, ctrl_c_as_interrupt, interruptible, live_rows_sql, open_duckdb
from vocabdb.store.manifest import Manifest, require_intact
from vocabdb.store.search import sql_string
from vocabdb.store.statements import INNER_SCHEMA, view_statements
from vocabdb.store.tables import NEEDED, TABLES
from vocabdb.store.views import load_views, public_views
from vocabdb.text import listed

_OLDEST_READER = "v1.0.0"
# A macro is not told the name that its file was attached under. DuckDB gives that name in one place: its hint for a
# view that it finds elsewhere.
_BEACON = "_vocabdb_export"
_PREFIX = (
    rf"""regexp_extract(replace(json_serialize_plan('FROM {_BEACON}')::VARCHAR, '\"', '"'), """
    rf"""'Did you mean "([^?]+\.){_BEACON}"', 1)"""
)


_OBJECTS = """
SELECT if(schema_name = 'main', name, schema_name || '.' || name) FROM (
    SELECT database_name, schema_name, table_name AS name FROM duckdb_tables()
    UNION ALL SELECT database_name, schema_name, view_name FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT database_name, schema_name, function_name FROM duckdb_functions() WHERE NOT internal
    UNION ALL SELECT database_name, schema_name, sequence_name FROM duckdb_sequences()
    UNION ALL SELECT database_name, schema_name, index_name FROM duckdb_indexes()
    UNION ALL SELECT database_name, schema_name, type_name FROM duckdb_types() WHERE NOT internal
) WHERE database_name = current_database()"""
# These may name a model that was removed, though its files are those of one that stays.
_COLUMNS = {
    "bundles": "* REPLACE (NULL::VARCHAR AS first_model, NULL::VARCHAR AS first_origin)",
    "weighings": """* REPLACE ((
        SELECT coalesce(list(DISTINCT model), []) FROM _stored_revisions WHERE list_contains(fitting, model)
    ) AS fitting)""",
}


def export_database(root: Path, manifest: Manifest, output: Path) -> None:
    """Write the database as one DuckDB file, which appears whole or not at all."""
    require_intact(root, manifest.all_files())
    output = Path(os.path.realpath(output))
    try:
        _require_replaceable(output)
        with scratch_folder(output.parent) as scratch:
            draft = scratch / "export.duckdb"
            with ctrl_c_as_interrupt(), open_duckdb(draft, storage_compatibility_version=_OLDEST_READER) as connection:
                interruptible(connection, lambda: _fill(connection, root, manifest))
            _require_replaceable(output)
            if output.exists():
                shutil.copymode(output, draft)
            Path(f"{output}.wal").unlink(missing_ok=True)  # DuckDB would replay the old file's log into the new one
            os.replace(draft, output)
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot export to {output}: {cause}; check the path, or run `vocabdb verify`") from error


def _require_replaceable(output: Path) -> None:
    """Raise UsageError if an export to `output` would overwrite someone's data.

    Only an empty file or an earlier export may be replaced, and only while nobody has added anything to it.
    """
    if not os.path.lexists(output) or (output.is_file() and not output.stat().st_size):
        return
    try:
        with open_duckdb(output, access_mode="read_only") as connection:
            names = {name for (name,) in connection.execute(_OBJECTS).fetchall()}
    except duckdb.Error:
        raise UsageError(f"{output} is open elsewhere, or is no export of vocabdb's; name another file") from None
    ours = {_BEACON, *load_views(), *(STORED_PREFIX + name for name in TABLES)}
    if foreign := sorted(name for name in names if name.removeprefix(f"{INNER_SCHEMA}.") not in ours):
        raise UsageError(f"{output} holds {listed(foreign)}, which an export would drop; name another file")


def _fill(connection: duckdb.DuckDBPyConnection, root: Path, manifest: Manifest) -> None:
    """Copy the store's tables and views into the DuckDB file that `connection` has open.

    The store keeps a removed model's data until it is compacted. That data is left out here.
    """

    def copy(name: str, condition: str = "true", columns: str = "*") -> None:
        rows = live_rows_sql(root, manifest, TABLES[name])
        connection.execute(f"CREATE TABLE {STORED_PREFIX}{name} AS SELECT {columns} FROM ({rows}) WHERE {condition}")

    connection.execute(f"CREATE SCHEMA {INNER_SCHEMA}; USE {INNER_SCHEMA}; CREATE VIEW {_BEACON} AS SELECT 1")
    for name in ("revisions", "runs", "failures", "retired"):
        copy(name)
    copy("repos", "state NOT IN ('stored', 'inherited') OR 'hub:' || repo IN (SELECT origin FROM _stored_revisions)")
    copy("sightings", "repo IN (SELECT repo FROM _stored_repos UNION SELECT origin[5:] FROM _stored_revisions)")
    for column, (tables, needed) in NEEDED.items():
        for name in tables:
            is_of_model = " AND model IN (SELECT model FROM _stored_revisions)" if name == "weighings" else ""
            copy(name, f"{column} IN ({needed}){is_of_model}", _COLUMNS.get(name, "*"))
    connection.execute("USE main")
    for statement in view_statements(_PREFIX):
        connection.execute(statement)
    for view in (view for view in public_views().values() if not view.parameters):
        for column in connection.table(view.name).columns:
            connection.execute(f'COMMENT ON COLUMN {view.name}."{column}" IS {sql_string(view.describe(column))}')


def export_views(root: Path, manifest: Manifest, folder: Path, notify: Callable[[str], None]) -> None:
    """Write each public view to `folder` as VIEW.parquet. A file that no earlier export wrote is backed up first."""
    require_intact(root, manifest.all_files())
    names = [name for name, view in public_views().items() if not view.parameters]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch, ctrl_c_as_interrupt():
            with open_duckdb(temp_directory=str(scratch), preserve_insertion_order=False) as connection:
                interruptible(connection, lambda: _copy_views(connection, root, manifest, names, scratch))
            for name in (f"{name}.parquet" for name in names):
                keep_replaced(folder / name, scratch / name, f"export {root}", notify)
                os.replace(scratch / name, folder / name)
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot export to {folder}: {cause}; name a folder that can be written") from error


def _copy_views(
    connection: duckdb.DuckDBPyConnection, root: Path, manifest: Manifest, names: list[str], folder: Path
) -> None:
    connection.execute(f"CREATE SCHEMA {INNER_SCHEMA}")
    for name, table in TABLES.items():
        connection.execute(
            f"CREATE VIEW {INNER_SCHEMA}.{STORED_PREFIX}{name} AS {live_rows_sql(root, manifest, table)}"
        )
    for statement in view_statements(sql_string(f"{INNER_SCHEMA}.")):
        connection.execute(statement)
    for name in names:
        connection.execute(f"COPY (FROM {name}) TO {sql_string(str(folder / f'{name}.parquet'))} (COMPRESSION zstd)")
