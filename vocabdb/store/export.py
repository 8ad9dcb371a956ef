"""The whole database as one DuckDB file: the stored tables as they are, and the views over them."""

import os
import re
import tempfile
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from vocabdb.errors import StoreError
from vocabdb.store.connection import STORED_PREFIX, live_rows_sql, open_duckdb
from vocabdb.store.hashes import require_intact
from vocabdb.store.interrupts import ctrl_c_as_interrupt, interruptible
from vocabdb.store.manifest import Manifest
from vocabdb.store.search import sql_string
from vocabdb.store.tables import TABLES
from vocabdb.views import View, load_views

_OLDEST_READER = "v1.0.0"
# A view finds its tables in its own file, but a macro looks in the caller's database, and is not told the name that
# its file was attached under. DuckDB gives that name in one place: its hint for a view that it finds elsewhere.
_BEACON = "_vocabdb_export"
_PREFIX = (
    rf"""regexp_extract(replace(json_serialize_plan('FROM {_BEACON}')::VARCHAR, '\"', '"'), """
    rf"""'Did you mean "([^?]+\.){_BEACON}"', 1)"""
)


def export_database(root: Path, manifest: Manifest, output: Path) -> None:
    """The file appears whole or not at all."""
    require_intact(root, manifest.all_files())
    try:
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            draft = Path(scratch, "export.duckdb")
            with ctrl_c_as_interrupt(), open_duckdb(draft, storage_compatibility_version=_OLDEST_READER) as connection:
                interruptible(connection, lambda: _fill(connection, root, manifest))
            Path(f"{output}.wal").unlink(missing_ok=True)  # DuckDB would replay the old file's log into the new one
            os.replace(draft, output)
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot export to {output}: {cause}; check the path, or run `vocabdb verify`") from error


def _fill(connection: duckdb.DuckDBPyConnection, root: Path, manifest: Manifest) -> None:
    for table in TABLES.values():
        connection.execute(f"CREATE TABLE {STORED_PREFIX}{table.name} AS {live_rows_sql(root, manifest, table)}")
    _create_views(connection)


def _create_views(connection: duckdb.DuckDBPyConnection) -> None:
    views = load_views()
    sources = {name: set(re.findall(r"(?:FROM|JOIN)\s+(\w+)", view.sql)) & views.keys() for name, view in views.items()}
    connection.execute(f"CREATE VIEW {_BEACON} AS SELECT 1")
    for name in TopologicalSorter(sources).static_order():
        view = views[name]
        if view.parameters:
            connection.execute(f"CREATE MACRO {view.signature} AS TABLE {_portable(_inlined(view))}")
        else:
            connection.execute(view.sql)
            connection.execute(f"COMMENT ON VIEW {name} IS {sql_string(view.description)}")


def _inlined(macro: View) -> str:
    """Its query, with that of each macro that it calls in the call's place."""

    def expanded(call: re.Match[str]) -> str:
        inner = load_views()[call[2]]
        (parameter,) = inner.parameters
        return f"{call[1]} (" + re.sub(rf"\b{parameter}\b", call[3], _inlined(inner)) + ")"

    return re.sub(r"(FROM|JOIN) (\w+)\((\w+|\w+\(\w+\))\)", expanded, macro.sql.partition(" AS TABLE")[2])


def _portable(query: str) -> str:
    return re.sub(r"(FROM|JOIN) (_\w+)", lambda found: f"{found[1]} query_table({_PREFIX} || '{found[2]}')", query)
