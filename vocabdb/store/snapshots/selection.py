"""What a snapshot holds. Each of its tables becomes the view `_stored_TABLE`, so that `NEEDED` follows it."""

import json
import re
from pathlib import PureWindowsPath
from typing import Any

import pyarrow as pa

from vocabdb.store.needs import NEEDED
from vocabdb.store.snapshots.vetting import HAS_SAFE_NAMES, RULES
from vocabdb.store.snapshots.workbench import Workbench
from vocabdb.store.tables import TABLES

UNKNOWN, LOCAL = "not known to be public", "not from the Hub"
_NO_ID = "NULL::BIGINT AS row_id"
_ABSOLUTE = r"(~|[A-Za-z]:)?[/\\]"
_LAST_PART = r"[^/\\]*$"
_TOKEN = re.compile(r"\b(hf|api_org)_[A-Za-z0-9]{30,}")
_MAY_BE_PRIVATE = re.compile(rf'\\"{_ABSOLUTE}|{_TOKEN.pattern}')
_HOLDS_TOKENS = re.compile(r"(?i).*(_tokens?|added_tokens_decoder|template)")

# Why each revision is left out; NULL if it is not.
_JUDGED = f"""
WITH judged AS (
    SELECT r.*, CASE
        WHEN regexp_matches(model, '^{_ABSOLUTE}') THEN 'named by a path'
        WHEN NOT ({HAS_SAFE_NAMES}) THEN 'with a name that `pull` would refuse'
        WHEN NOT starts_with(origin, 'hub:') THEN if($local, NULL, '{LOCAL}')
        WHEN p.state = 'renamed' THEN 'renamed'
        WHEN p.reason IN ('gated', 'private', 'deleted') THEN p.reason
        WHEN access IS NULL THEN '{UNKNOWN}'
        WHEN access <> 'public' THEN access
        WHEN source = 'hf-cache' AND NOT $local THEN '{LOCAL}' END AS withheld
    FROM own_revisions r LEFT JOIN own_sightings s ON origin = 'hub:' || s.repo
    LEFT JOIN own_repos p ON origin = 'hub:' || p.repo
)
SELECT * REPLACE (coalesce(withheld, if(
    inherited AND bundle_hash NOT IN (SELECT bundle_hash FROM judged WHERE withheld IS NULL AND NOT inherited),
    'with the tokenizer of a base that is left out', NULL)) AS withheld)
FROM judged"""
_REVISIONS = f"""
SELECT * EXCLUDE (withheld) REPLACE ({_NO_ID}, NULL::BIGINT AS run,
    if(regexp_matches(origin, '^(hub|snapshot):'), origin, $origin) AS origin,
    if(regexp_matches(base_model, '^{_ABSOLUTE}'), NULL, base_model) AS base_model,
    row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, modified_at DESC, ingested_at DESC) = 1 AS is_latest)
FROM judged WHERE withheld IS NULL"""
_WITHHELD = """SELECT withheld, count(*) AS models FROM judged ANTI JOIN _stored_revisions USING (model)
    WHERE is_latest GROUP BY ALL ORDER BY models DESC, withheld"""
# A repo that counts as stored and has no revision was removed, and leaves no trace.
_SIGHTINGS = f"""SELECT * REPLACE ({_NO_ID}, NULL::VARCHAR AS snapshot) FROM own_sightings
    WHERE access = 'public' AND {RULES["sightings"][1]} AND repo NOT IN (
        SELECT repo FROM own_repos WHERE reason IN ('gated', 'private', 'deleted') OR state = 'renamed'
    ) AND repo IN (
        SELECT origin[5:] FROM judged WHERE starts_with(origin, 'hub:')
        UNION ALL SELECT repo FROM own_repos WHERE state NOT IN ('stored', 'inherited'))"""
# A public repo whose model is left out is queued, so that those who pull can fetch it with their own token.
_REPOS = f"""SELECT * EXCLUDE (is_left_out) REPLACE ({_NO_ID}, if(is_left_out, 'queued', state) AS state,
        if(is_left_out, NULL, base_model) AS base_model)
    FROM (
        SELECT *, state IN ('stored', 'inherited') AND 'hub:' || repo NOT IN (SELECT origin FROM _stored_revisions)
            AS is_left_out FROM own_repos
    ) WHERE if(state = 'renamed', reason, repo) IN (SELECT repo FROM _stored_sightings)
        AND {RULES["repos"][1]} AND repo NOT IN (SELECT repo FROM own_sightings WHERE access <> 'public')"""
_WEIGHINGS = f"""SELECT * EXCLUDE (published) REPLACE ({_NO_ID}, regexp_extract(file, '{_LAST_PART}') AS file,
        list_filter(fitting, lambda name: list_contains(published, name)) AS fitting)
    FROM own_weighings CROSS JOIN (
        SELECT list(DISTINCT model) AS published FROM _stored_revisions
        WHERE model IN (SELECT unnest(fitting) FROM own_weighings)
    ) SEMI JOIN _stored_revisions USING (model, revision, bundle_hash)"""
# The name under which some files were first stored may be that of a model that is left out.
_BLANKED = {"bundles": "REPLACE (NULL::VARCHAR AS first_model, NULL::VARCHAR AS first_origin)"}


def select(bench: Workbench, publisher: str, local: bool) -> dict[str, int]:
    """Count the models that are left out, by reason."""
    bench.keep("judged", _JUDGED, {"local": local})
    bench.keep("_stored_revisions", _REVISIONS, {"origin": f"snapshot:{publisher}"})
    bench.view("_stored_sightings", _SIGHTINGS)
    bench.view("_stored_repos", _REPOS)
    for column, (tables, query) in NEEDED.items():
        bench.keep(f"needed_{column}", f"SELECT DISTINCT * FROM ({query}) needed({column})")
        for name in tables:
            columns = f"* REPLACE ({_NO_ID})" if TABLES[name].is_mutable else f"* {_BLANKED.get(name, '')}"
            bench.view(
                f"_stored_{name}", f"SELECT {columns} FROM own_{name} SEMI JOIN needed_{column} USING ({column})"
            )
    bench.view("_stored_weighings", _WEIGHINGS)
    return {row["withheld"]: row["models"] for row in bench.dicts(_WITHHELD)}


def scrubbed(readings: pa.Table) -> pa.Table:
    """Libraries save the paths of the machine that they ran on in side files, and at times its Hub token."""
    texts = [_scrub(text) if _MAY_BE_PRIVATE.search(text) else text for text in readings["details"].to_pylist()]
    return readings.set_column(readings.column_names.index("details"), "details", pa.array(texts))


def _scrub(stored: str) -> str:
    details = json.loads(_TOKEN.sub("", stored))
    try:
        document = json.loads(details["text"] or "")
    except ValueError:
        return json.dumps(details)
    if (clean := _without_paths(document)) != document:
        details["text"] = json.dumps(clean, indent=2)
    return json.dumps(details)


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: each if _HOLDS_TOKENS.fullmatch(key) else _without_paths(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_without_paths, value)]
    is_path = isinstance(value, str) and re.match(rf"{_ABSOLUTE}.+[/\\]", value)
    return PureWindowsPath(value).name if is_path else value
