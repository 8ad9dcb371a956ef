"""The SQL that makes the store's views in another DuckDB: over an export's tables, or over the live store's files."""

import glob
import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from itertools import groupby
from pathlib import Path

from vocabdb.store.connection import STORED_PREFIX, as_index_sql
from vocabdb.store.manifest import DATA_FOLDER, MANIFEST_NAME, UNINDEXED
from vocabdb.store.migrations.tables import FORMAT_VERSION, migrated
from vocabdb.store.search import sql_string
from vocabdb.store.tables import TABLES, Table
from vocabdb.store.views import View, load_views

INNER_SCHEMA = "internal"
_INNER_NAME = re.compile(r"(FROM|JOIN)\s+(_\w+)")
_OPENING = """\
-- Opens a store of vocabdb in DuckDB 1.4 or later, with no copy. Run it again to see later commits.
-- The views go into the in-memory database `vocabdb_live`, which is added to the search path.
SET VARIABLE vocabdb_path = coalesce(nullif(current_setting('search_path'), ''), '"' || current_database() || '"');
SET VARIABLE vocabdb_manifest = (SELECT content::JSON FROM read_text({manifest}));
SET VARIABLE vocabdb_format = (getvariable('vocabdb_manifest') ->> 'format_version')::INTEGER;
SET VARIABLE vocabdb_format = CASE WHEN getvariable('vocabdb_format') > {version}
    THEN error('the store is newer than these statements; run `vocabdb schema --sql` again')
    ELSE getvariable('vocabdb_format') END;
ATTACH IF NOT EXISTS ':memory:' AS vocabdb_live;
USE vocabdb_live;
CREATE SCHEMA IF NOT EXISTS {schema};
CREATE OR REPLACE MACRO {schema}.files_of(name, oldest, newest) AS list_string_agg([
    '''' || replace({folder} || (file ->> 'name'), '''', '''''') || ''''
    FOR file IN json_extract(getvariable('vocabdb_manifest'), '$.tables.' || name)::JSON[]
    IF coalesce((file ->> 'format_version')::INTEGER, getvariable('vocabdb_format')) BETWEEN oldest AND newest
]);"""


def view_statements(prefix: str) -> Iterator[str]:
    """Yield the statements that make the public views and macros, and the inner views in a schema of their own.

    A view finds its tables in its own database, but a macro looks in the caller's. So macros name theirs after
    `prefix`, an SQL expression for the path of the inner schema.
    """
    views = load_views()
    sources = {name: set(re.findall(r"(?:FROM|JOIN)\s+(\w+)", view.sql)) & views.keys() for name, view in views.items()}
    for name in TopologicalSorter(sources).static_order():
        view = views[name]
        is_inner = name.startswith("_")
        if not view.parameters:
            path = f"{INNER_SCHEMA}.{name}" if is_inner else name
            yield (
                _INNER_NAME.sub(rf"\1 {INNER_SCHEMA}.\2", view.sql)
                .replace(f"VIEW {name}", f"OR REPLACE VIEW {path}", 1)
                .rstrip()
            )
            yield f"COMMENT ON VIEW {path} IS {sql_string(view.description)}"
        elif not is_inner:
            query = _INNER_NAME.sub(lambda found: f"{found[1]} query_table({prefix} || '{found[2]}')", _inlined(view))
            yield f"CREATE OR REPLACE MACRO {view.signature} AS TABLE {query.strip()}"


def _inlined(macro: View) -> str:
    """Return the query of a SQL table macro, with each call of another macro replaced by that macro's query."""

    def expanded(call: re.Match[str]) -> str:
        inner = load_views()[call[2]]
        (parameter,) = inner.parameters
        return f"{call[1]} (" + re.sub(rf"\b{parameter}\b", call[3], _inlined(inner)) + ")"

    return re.sub(r"(FROM|JOIN) (\w+)\((\w+|\w+\(\w+\))\)", expanded, macro.sql.partition(" AS TABLE")[2])


def live_script(root: Path) -> str:
    """Return the statements that open the store at `root`. They read its manifest when they run, so they stay valid."""
    opening = _OPENING.format(
        version=FORMAT_VERSION,
        schema=INNER_SCHEMA,
        manifest=sql_string(glob.escape(str(root / MANIFEST_NAME))),
        folder=sql_string(glob.escape(f"{root / DATA_FOLDER}/")),
    )
    names = sorted(TABLES, key=lambda name: name not in ("retired", "vocab_tokens"))  # others read these two
    statements = [
        *(statement for name in names for statement in _table_statements(TABLES[name])),
        *view_statements(sql_string(f"vocabdb_live.{INNER_SCHEMA}.")),
        "SET search_path = getvariable('vocabdb_path') || ',vocabdb_live.main'",
    ]
    return "\n".join([opening, *(f"{statement};" for statement in statements)])


def _table_statements(table: Table) -> Iterator[str]:
    """Yield the statements for the live rows of `table`, as `live_rows_sql` gives them for one known manifest."""
    scan = "SELECT * FROM read_parquet([FILES], hive_partitioning = false)"
    scans = [sql_string(table.empty_select)]
    for query, group in groupby(range(1, FORMAT_VERSION + 1), lambda version: migrated(table.name, version, scan)):
        versions = [*group]
        files = f"{INNER_SCHEMA}.files_of('{table.name}', {versions[0]}, {versions[-1]})"
        scans.append(f"replace({sql_string(query)}, 'FILES', {files})")
    yield f"SET VARIABLE vocabdb_{table.name} = concat_ws(' UNION ALL ', {', '.join(scans)})"
    rows = f"SELECT * FROM query(getvariable('vocabdb_{table.name}'))"
    inner = f"{INNER_SCHEMA}.{STORED_PREFIX}"
    if table.is_mutable:
        rows += f" ANTI JOIN {inner}retired USING (row_id)"
    if table.name == "token_index":
        keys = f"json_keys(getvariable('vocabdb_manifest'), '$.state.{UNINDEXED}')"
        rows += f" UNION ALL {as_index_sql(f'{inner}vocab_tokens')} WHERE list_contains({keys}, vocab_hash)"
    yield f"CREATE OR REPLACE VIEW {inner}{table.name} AS {rows}"
