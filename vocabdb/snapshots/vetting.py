"""Validates the columns, sizes and values of a pulled snapshot's files, before any of them enters the store."""

from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb.hub import REPO_ID
from vocabdb.snapshots.index import LARGE_TABLES, Entry, damaged
from vocabdb.snapshots.workbench import Workbench, identity_of, rows_by_key
from vocabdb.store.migrations.tables import table_as_of
from vocabdb.store.parquet import parquet_writer
from vocabdb.text import quoted
from vocabdb_ingest import HIGHEST_ID, TOKEN_COUNT

MAX_ROW_GROUP_BYTES = 1 << 30
MAX_NAME_LENGTH = 1024


def _is_text(column: str) -> str:
    return f"length({column}) BETWEEN 1 AND {MAX_NAME_LENGTH} AND NOT regexp_matches({column}, '[[:cntrl:]]')"


def _is_file_name(column: str) -> str:
    """Return the SQL condition that `column` is a safe relative path, since `fix` writes files under these names."""
    return rf"{_is_text(column)} AND NOT regexp_matches({column}, '^([/\\]|[A-Za-z]:)|(^|[/\\])\.\.([/\\]|$)')"


def _all(items: str, condition: str) -> str:
    return f"len(list_filter({items}, lambda item: ({condition}) IS NOT true)) = 0"


def _json(*columns: str) -> str:
    return " AND ".join(f"json_valid({column})" for column in columns)


def _present(columns: str) -> str:
    return " AND ".join(f"{column} IS NOT NULL" for column in columns.split())


_IS_REPO = f"regexp_full_match(repo, '{REPO_ID}')"
_STATES = ("queued", "stored", "no-tokenizer", "inherited", "awaiting-base", "renamed", "failed")
# For each small table: the columns that must be unique, and a condition that every row must meet.
RULES = {
    "revisions": (
        "model, revision",
        f"""{_is_text("model")} AND {_is_text("revision")}
        AND regexp_full_match(origin, 'hub:{REPO_ID}|snapshot:[0-9a-f]{{16}}')
        AND (starts_with(origin, 'hub:') = (source IN ('hub', 'hf-cache')))
        AND {_present("is_latest ingested_at inherited bundle_hash tokenizer_hash vocab_hash hidden_ids vocab_size")}
        AND ingested_at BETWEEN '1970-01-01' AND '9999-01-01'
        AND coalesce(modified_at BETWEEN '0001-01-01' AND '9999-01-01', true)""",
    ),
    "bundles": (
        "bundle_hash",
        f"""{_json("config", "declarations", "problems", "facts")} AND {_present("tokenizer_hash claims templates")}
        AND {_all("files", _is_file_name("item.file"))} AND list_bool_or([f.is_primary FOR f IN files])""",
    ),
    "readings": (identity_of("readings"), f"{_json('details')} AND {_present('content_key format size')}"),
    "tokenizers": (
        "tokenizer_hash",
        f"""{_json("scheme", "settings", "shadowed")} AND {_all("stages", _json("item.config"))}
        AND {_present("vocab_hash charsmap_hashes")}""",
    ),
    "layers": ("tokenizer_hash, id", f"id BETWEEN 0 AND {HIGHEST_ID.maximum} AND {_present('token bytes kind')}"),
    "vocabularies": ("vocab_hash", f"size BETWEEN 0 AND {TOKEN_COUNT.maximum} AND {_present('sketch')}"),
    "charsmaps": ("charsmap_hash", _present("content")),
    "templates": ("template_hash", _present("template")),
    "checks": (
        "bundle_hash",
        f"""{_present("rules_version rules")}
        AND {_all("findings", "item.severity IN ('error', 'warning', 'note') AND " + _json("item.evidence"))}""",
    ),
    "handlings": ("bundle_hash", "true"),
    "weighings": ("model, revision", _present("verdict suspects")),
    "repos": ("repo", f"{_IS_REPO} AND state IN {_STATES} AND {_present('attempts scopes')}"),
    "sightings": ("repo", f"{_IS_REPO} AND {_present('seen_at')}"),
}
HAS_SAFE_NAMES = f"""{_is_text("model")} AND bundle_hash NOT IN (
    SELECT bundle_hash FROM own_bundles WHERE NOT {_all("files", _is_file_name("item.file"))})"""
_ONE_LATEST = "SELECT model FROM their_revisions GROUP BY model HAVING count(*) FILTER (is_latest) <> 1 LIMIT 1"


@cache
def _schema_on_disk(table: str, version: int) -> pa.Schema:
    sink = pa.BufferOutputStream()
    parquet_writer(sink, table_as_of(table, version)).close()
    return pq.read_schema(pa.BufferReader(sink.getvalue()))


def vet_file(path: Path, entry: Entry, version: int, place: str) -> dict[str, int]:
    """Raise unless a downloaded Parquet file has its table's columns, and the rows that snapshot.json declares.

    For a large table, such as `merges`, it returns the number of rows under each content hash; otherwise an empty dict.
    """
    try:
        metadata = pq.read_metadata(path)
        if metadata.schema.to_arrow_schema() != _schema_on_disk(entry.table, version):
            raise damaged(place, f"does not have the columns of `{entry.table}`")
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        if metadata.num_rows != entry.rows or sum(group.num_rows for group in groups) != entry.rows:
            raise damaged(place, f"does not have the {entry.rows:,} rows that the index gives it")
        if any(g.total_byte_size > MAX_ROW_GROUP_BYTES or g.num_rows > TOKEN_COUNT.maximum for g in groups):
            raise damaged(place, "has a row group past the limits")
        counts = rows_by_key(path, entry.table) if entry.table in LARGE_TABLES else {}
    except (pa.ArrowException, OSError) as error:
        raise damaged(place, "is no readable Parquet file") from error
    if counts.keys() != set(entry.keys):
        raise damaged(place, "does not hold the data that snapshot.json lists for it")
    return counts


def vet_rows(bench: Workbench, table: str, place: str) -> None:
    unique, condition = RULES[table]
    shown = f"concat_ws(' ', {unique})"
    if wrong := bench.column(f"SELECT {shown} FROM their_{table} WHERE ({condition}) IS NOT true LIMIT 1"):
        raise damaged(place, f"has a row of `{table}` with a value that no database has, for {quoted(wrong[0])}")
    twice = bench.column(f"SELECT {shown} FROM their_{table} GROUP BY {unique} HAVING count(*) > 1 LIMIT 1")
    if twice := twice or (bench.column(_ONE_LATEST) if table == "revisions" else []):
        raise damaged(place, f"has rows of `{table}` that contradict each other, for {quoted(twice[0])}")
