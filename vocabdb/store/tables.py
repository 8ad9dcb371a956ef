"""The schemas of the store's Parquet tables. Users see the views in store/views, which read `_stored_TABLE`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

_BUNDLES = "SELECT * FROM _stored_bundles SEMI JOIN _stored_revisions USING (bundle_hash)"
_FILES = f"SELECT unnest(files, recursive := true) FROM ({_BUNDLES})"
_READINGS = f"SELECT * FROM _stored_readings WHERE content_key IN (SELECT content_key FROM ({_FILES}))"
_TOKENIZERS = f"""SELECT * FROM _stored_tokenizers WHERE tokenizer_hash IN (
    SELECT tokenizer_hash FROM ({_BUNDLES}) UNION SELECT tokenizer_hash FROM ({_FILES})
    UNION SELECT tokenizer_hash FROM ({_READINGS}))"""
# For each key column: the tables that it keys, and the query for the keys that some revision needs.
# A query reads only the tables above it. A part is there if the first of its tables has it.
NEEDED = {
    "bundle_hash": (("bundles", "checks", "handlings", "weighings"), "SELECT bundle_hash FROM _stored_revisions"),
    "content_key": (("readings",), f"SELECT content_key FROM ({_FILES})"),
    "tokenizer_hash": (
        ("tokenizers", "layers"),
        f"""SELECT tokenizer_hash FROM ({_BUNDLES}) UNION SELECT tokenizer_hash FROM ({_FILES})
        UNION SELECT tokenizer_hash FROM ({_READINGS})""",
    ),
    "vocab_hash": (("vocabularies", "vocab_tokens", "token_index"), f"SELECT vocab_hash FROM ({_TOKENIZERS})"),
    "merges_hash": (
        ("merges",),
        f"SELECT merges_hash FROM ({_TOKENIZERS}) UNION SELECT merges_hash FROM ({_READINGS})",
    ),
    "charsmap_hash": (
        ("charsmaps", "charsmap_rules"),
        f"""SELECT unnest(charsmap_hashes) FROM ({_TOKENIZERS})
        UNION SELECT derived_hash FROM _stored_handlings SEMI JOIN _stored_revisions USING (bundle_hash)""",
    ),
    "template_hash": (
        ("templates",),
        f"SELECT template_hash FROM (SELECT unnest(templates, recursive := true) FROM ({_BUNDLES}))",
    ),
}
KEY_OF = {table: column for column, (tables, _) in NEEDED.items() for table in tables}


@dataclass(frozen=True)
class Table:
    """The schema and the Parquet layout of one of the store's tables."""

    name: str
    columns: str  # as in CREATE TABLE
    # The sort order within a file, which lets a lookup skip row groups. Without one, each vocabulary, merge
    # list or character map is appended as row groups of its own.
    order: tuple[str, ...] = ()
    row_group_rows: int = 4096
    encodings: dict[str, str] = field(default_factory=dict)  # the other columns use a dictionary
    part_key: str | None = None  # in a table with no `order`, the column with the hash of the row's owner

    @property
    def is_mutable(self) -> bool:
        """Whether the table's rows can be replaced or deleted.

        Files never change, so a row is deleted by listing its `row_id` in the `retired` table, and replaced by also
        appending a new row.
        """
        return self.columns.startswith("row_id") and self.name != "retired"

    @property
    def empty_select(self) -> str:
        return f"SELECT unnest(NULL::STRUCT({self.columns})) WHERE false"


_RISING = "DELTA_BINARY_PACKED"
_STRINGS = "DELTA_LENGTH_BYTE_ARRAY"
_SORTED_STRINGS = "DELTA_BYTE_ARRAY"
_PACK_ROWS = 262_144
_DUPLICATES = "STRUCT(bytes BLOB, ids INTEGER[])[]"
TEMPLATE_TRAITS = """STRUCT(name VARCHAR, template_hash VARCHAR, error VARCHAR, roles VARCHAR[], tools BOOLEAN,
    reasoning BOOLEAN, default_system_prompt VARCHAR, turn_end VARCHAR, loss_mask VARCHAR, prefix_stable BOOLEAN,
    failing_shapes VARCHAR[], crashing_shapes VARCHAR[], trigger_words VARCHAR[])[]"""
# `duplicate_kinds` and `byte_effects` are in the order of the tokenizer's `duplicates` and `missing_bytes`.
HANDLING_SINCE_4 = """white_space VARCHAR, leading_space VARCHAR, tokenizer_class VARCHAR, model_type VARCHAR,
    max_length BIGINT, adds_bos BOOLEAN, adds_eos BOOLEAN, stop_ids INTEGER[], duplicate_kinds VARCHAR[],
    byte_effects VARCHAR[], lost_characters STRUCT("character" VARCHAR, effect VARCHAR)[], derived_hash VARCHAR,
    recipe VARCHAR, readers STRUCT(reader VARCHAR, status VARCHAR, reason VARCHAR)[]"""

_ALL = (
    Table(
        # `access` is public if anyone could ever read that commit, else what the repo had when it was fetched.
        "revisions",
        """row_id BIGINT, model VARCHAR, revision VARCHAR, is_latest BOOLEAN, source VARCHAR, origin VARCHAR,
        title VARCHAR, modified_at TIMESTAMP, ingested_at TIMESTAMP, run BIGINT, base_model VARCHAR,
        inherited BOOLEAN, downloads BIGINT, bundle_hash VARCHAR, tokenizer_hash VARCHAR, vocab_hash VARCHAR,
        hidden_ids INTEGER[], format VARCHAR, algorithm VARCHAR, vocab_size INTEGER, embedding_rows INTEGER,
        exact_bytes BOOLEAN, duplicate_groups INTEGER, missing_bytes INTEGER, access VARCHAR""",
        ("model", "row_id"),
        row_group_rows=16_384,
    ),
    Table(
        "bundles",
        """bundle_hash VARCHAR, tokenizer_hash VARCHAR, embedding_rows INTEGER, rows_source VARCHAR,
        files STRUCT(file VARCHAR, format VARCHAR, content_key VARCHAR, size BIGINT, sha256 VARCHAR,
            git_id VARCHAR, is_primary BOOLEAN, tokenizer_hash VARCHAR)[],
        claims STRUCT(role VARCHAR, token VARCHAR, id INTEGER, claimed_by VARCHAR, by_id BOOLEAN)[],
        templates STRUCT(name VARCHAR, template_hash VARCHAR, file VARCHAR)[],
        config VARCHAR, declarations VARCHAR, problems VARCHAR, facts VARCHAR,
        first_model VARCHAR, first_origin VARCHAR""",
        ("bundle_hash",),
        row_group_rows=2048,
    ),
    Table(
        "readings",
        """content_key VARCHAR, reader_version INTEGER, size BIGINT, sha256 VARCHAR, git_id VARCHAR,
        format VARCHAR, tokenizer_hash VARCHAR, merges_hash VARCHAR, details VARCHAR""",
        ("content_key",),
        row_group_rows=2048,
    ),
    Table(
        "tokenizers",
        f"""tokenizer_hash VARCHAR, format VARCHAR, vocab_hash VARCHAR, merges_hash VARCHAR,
        charsmap_hashes VARCHAR[], scheme VARCHAR, settings VARCHAR, shadowed VARCHAR,
        stages STRUCT(stage VARCHAR, position INTEGER, type VARCHAR, config VARCHAR)[], hidden_ids INTEGER[],
        duplicates {_DUPLICATES}, missing_bytes INTEGER[], missing_effect VARCHAR""",
        ("tokenizer_hash",),
        row_group_rows=2048,
    ),
    Table(
        "layers",
        """tokenizer_hash VARCHAR, id INTEGER, token VARCHAR, bytes BLOB, kind VARCHAR, score DOUBLE,
        script VARCHAR, in_model BOOLEAN, is_appended BOOLEAN, is_filler BOOLEAN, declared_in VARCHAR,
        declared_id INTEGER, special BOOLEAN, normalized BOOLEAN, lstrip BOOLEAN, rstrip BOOLEAN,
        single_word BOOLEAN""",
        ("tokenizer_hash", "id"),
        row_group_rows=65_536,
        encodings={"id": _RISING, "declared_id": _RISING},
    ),
    Table(
        "vocabularies",
        f"""vocab_hash VARCHAR, bytes_hash VARCHAR, size INTEGER, sketch UINTEGER[], duplicates {_DUPLICATES},
        scripts STRUCT(script VARCHAR, tokens INTEGER)[]""",
        ("vocab_hash",),
    ),
    Table(
        # `raw` holds the bytes only where they are not valid UTF-8, and `text` holds them otherwise.
        "vocab_tokens",
        """vocab_hash VARCHAR, id INTEGER, token VARCHAR, text VARCHAR, raw BLOB, kind VARCHAR, score DOUBLE,
        script VARCHAR""",
        part_key="vocab_hash",
        row_group_rows=_PACK_ROWS,
        encodings={
            "id": _RISING,
            "token": _STRINGS,
            "text": _STRINGS,
            "raw": _STRINGS,
            "score": "BYTE_STREAM_SPLIT",
        },
    ),
    Table(
        "token_index",
        "bytes BLOB, vocab_hash VARCHAR, id INTEGER, token VARCHAR, kind VARCHAR",
        ("bytes",),
        row_group_rows=65_536,
        encodings={"bytes": _SORTED_STRINGS, "token": _SORTED_STRINGS, "id": "BYTE_STREAM_SPLIT"},
    ),
    Table(
        "merges",
        "merges_hash VARCHAR, rank INTEGER, left_token VARCHAR, right_token VARCHAR",
        part_key="merges_hash",
        row_group_rows=_PACK_ROWS,
        encodings={"rank": _RISING, "left_token": _STRINGS, "right_token": _STRINGS},
    ),
    # The `content` of a derived map is the JSON of its normalizer.
    Table("charsmaps", "charsmap_hash VARCHAR, content BLOB", ("charsmap_hash",), row_group_rows=16),
    Table(
        "charsmap_rules",
        "charsmap_hash VARCHAR, source VARCHAR, target VARCHAR",
        part_key="charsmap_hash",
        row_group_rows=_PACK_ROWS,
        encodings={"source": _SORTED_STRINGS, "target": _SORTED_STRINGS},
    ),
    Table("templates", "template_hash VARCHAR, template VARCHAR", ("template_hash",), row_group_rows=2048),
    Table(
        "checks",
        """row_id BIGINT, bundle_hash VARCHAR, tokenizer_hash VARCHAR, rules_version INTEGER, rules VARCHAR[],
        errors INTEGER, warnings INTEGER, notes INTEGER,
        findings STRUCT(rule VARCHAR, severity VARCHAR, message VARCHAR, hurts VARCHAR, fix VARCHAR,
            evidence VARCHAR, repair VARCHAR, why_none VARCHAR)[], is_deep BOOLEAN""",
        ("bundle_hash",),
        row_group_rows=2048,
    ),
    Table(
        "handlings",
        f"""row_id BIGINT, bundle_hash VARCHAR, lowercases BOOLEAN, strips_accents BOOLEAN, unicode_form VARCHAR,
        digits VARCHAR, templates {TEMPLATE_TRAITS}, {HANDLING_SINCE_4}""",
        ("bundle_hash",),
        row_group_rows=16_384,
    ),
    Table(
        # By name, since fine-tunes share their tokenizer's files and not their weights.
        "weighings",
        """row_id BIGINT, model VARCHAR, revision VARCHAR, bundle_hash VARCHAR, file VARCHAR, verdict VARCHAR,
        fit DOUBLE, breaks_at INTEGER, fitting VARCHAR[], is_scanned BOOLEAN, weighed_at TIMESTAMP,
        suspects STRUCT(id INTEGER, token VARCHAR, indicator DOUBLE, reason VARCHAR, is_untrained BOOLEAN,
            is_finding BOOLEAN)[], reason VARCHAR,
        bands STRUCT("first" INTEGER, "last" INTEGER, verdict VARCHAR, fit DOUBLE)[]""",
        ("model",),
        row_group_rows=256,
    ),
    Table(
        "runs",
        """row_id BIGINT, run BIGINT, command VARCHAR, started_at TIMESTAMP, finished_at TIMESTAMP,
        stored INTEGER, skipped INTEGER, failed INTEGER, api_requests INTEGER, file_requests INTEGER,
        bytes BIGINT, stopped VARCHAR""",
        ("run",),
    ),
    Table("failures", "run BIGINT, source VARCHAR, file VARCHAR, reason VARCHAR, message VARCHAR", ("run",)),
    Table(
        # The nightly job's queue and its memory of every repo that it has seen.
        "repos",
        """row_id BIGINT, repo VARCHAR, sha VARCHAR, state VARCHAR, reason VARCHAR, attempts INTEGER,
        retry_at TIMESTAMP, downloads BIGINT, modified_at TIMESTAMP, base_model VARCHAR, hub_id VARCHAR,
        scopes VARCHAR[]""",
        ("repo",),
        row_group_rows=16_384,
    ),
    Table(
        # What the Hub last said of a repo. `snapshot` names the one that it was pulled from, if any.
        # `public_sha` is the last commit that anyone could read.
        "sightings",
        """row_id BIGINT, repo VARCHAR, access VARCHAR, license VARCHAR, downloads BIGINT, seen_at TIMESTAMP,
        snapshot VARCHAR, public_sha VARCHAR""",
        ("repo",),
        row_group_rows=16_384,
    ),
    Table("retired", "row_id BIGINT", ("row_id",), row_group_rows=_PACK_ROWS, encodings={"row_id": _RISING}),
)
TABLES = {table.name: table for table in _ALL}


def utc(moment: datetime | None) -> datetime | None:
    return moment and moment.astimezone(UTC).replace(tzinfo=None)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
