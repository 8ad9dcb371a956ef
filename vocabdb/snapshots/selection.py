"""Chooses the models and rows that `publish` may make public.

Each table's chosen rows become the view `_stored_TABLE`, so that the queries in `NEEDED` see only those rows.
"""

from datetime import datetime

from vocabdb.errors import SnapshotError
from vocabdb.hub import REPO_ID
from vocabdb.snapshots.vetting import HAS_SAFE_NAMES, RULES
from vocabdb.snapshots.workbench import Workbench
from vocabdb.store.tables import NEEDED, TABLES
from vocabdb.text import listed

UNKNOWN, LOCAL = "not known to be public", "not from the Hub"
STALE = "not lately confirmed to be public"
STRAY_TOKEN = "with a config key that ends in _token and names no token of its files"
_NO_ID = "NULL::BIGINT AS row_id"
_ABSOLUTE = r"(~|[A-Za-z]:)?[/\\]"
_LAST_PART = r"[^/\\]*$"

# Loaders add the value of any such key to the vocabulary, though it may be a password.
_WITH_STRAY_TOKEN = """SELECT bundle_hash
    FROM (SELECT bundle_hash, tokenizer_hash, unnest(claims) AS claim FROM own_bundles)
    WHERE claim.role NOT IN ('bos', 'eos', 'unk', 'sep', 'pad', 'cls', 'mask') AND NOT claim.by_id AND (
        claim.id IS NULL OR (tokenizer_hash, claim.id) IN (
            SELECT (tokenizer_hash, id) FROM own_layers WHERE is_appended AND declared_id IS NULL))"""

# Why each revision is left out; NULL if it is not.
_JUDGED = f"""
WITH judged AS (
    SELECT r.*, CASE
        WHEN regexp_matches(model, '^{_ABSOLUTE}') THEN 'named by a path'
        WHEN NOT ({HAS_SAFE_NAMES}) THEN 'with a name that `pull` would refuse'
        WHEN NOT starts_with(origin, 'hub:') AND $local AND bundle_hash IN ({_WITH_STRAY_TOKEN}) THEN '{STRAY_TOKEN}'
        WHEN NOT starts_with(origin, 'hub:') THEN if($local, NULL, '{LOCAL}')
        WHEN p.state = 'renamed' THEN 'renamed'
        WHEN p.reason IN ('gated', 'private', 'deleted') THEN p.reason
        WHEN s.access IS NULL THEN '{UNKNOWN}'
        WHEN s.access <> 'public' THEN s.access
        WHEN s.seen_at < $stale AND (source = 'hub' OR $local) THEN '{STALE}'
        WHEN source = 'hf-cache' AND NOT $local THEN '{LOCAL}'
        WHEN s.public_sha IS DISTINCT FROM revision THEN nullif(coalesce(r.access, '{UNKNOWN}'), 'public')
        END AS withheld
    FROM own_revisions r LEFT JOIN own_sightings s ON origin = 'hub:' || s.repo
    LEFT JOIN own_repos p ON origin = 'hub:' || p.repo
)
SELECT * REPLACE (coalesce(withheld, if(
    inherited AND bundle_hash NOT IN (SELECT bundle_hash FROM judged WHERE withheld IS NULL AND NOT inherited),
    'with the tokenizer of a base that is left out', NULL)) AS withheld)
FROM judged"""
# The base of a model from disk is named only if it is one of these, since a private path can look like a Hub id.
_KNOWN_NAMES = """SELECT model AS name FROM judged WHERE withheld IS NULL
    UNION SELECT repo FROM own_sightings WHERE access IN ('public', 'gated') AND seen_at >= $stale"""
_REVISIONS = f"""
SELECT * EXCLUDE (withheld) REPLACE ({_NO_ID}, NULL::BIGINT AS run,
    if(regexp_matches(origin, '^(hub|snapshot):'), origin, $origin) AS origin,
    if(regexp_full_match(base_model, '{REPO_ID}') AND (starts_with(origin, 'hub:') OR base_model IN (FROM known_names)),
        base_model, NULL) AS base_model,
    if(starts_with(origin, 'hub:'), 'public', NULL) AS access,
    row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, modified_at DESC, ingested_at DESC) = 1 AS is_latest)
FROM judged WHERE withheld IS NULL"""
_WITHHELD = """SELECT withheld, count(*) AS models FROM judged ANTI JOIN _stored_revisions USING (model)
    WHERE is_latest GROUP BY ALL ORDER BY models DESC, withheld"""
# A repo that counts as stored and has no revision was removed, and leaves no trace.
_REPO_METADATA = f"""SELECT * REPLACE ({_NO_ID}, NULL::VARCHAR AS snapshot) FROM own_sightings
    WHERE access = 'public' AND seen_at >= $stale AND {RULES["sightings"][1]} AND repo NOT IN (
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
_EMBEDDING_CHECKS = f"""SELECT * EXCLUDE (published) REPLACE ({_NO_ID}, regexp_extract(file, '{_LAST_PART}') AS file,
        list_filter(fitting, lambda name: list_contains(published, name)) AS fitting)
    FROM own_weighings CROSS JOIN (
        SELECT list(DISTINCT model) AS published FROM _stored_revisions
        WHERE model IN (SELECT unnest(fitting) FROM own_weighings)
    ) SEMI JOIN _stored_revisions USING (model, revision, bundle_hash)"""
# The name under which some files were first stored may be that of a model that is left out.
_BLANKED = {
    "bundles": """REPLACE (NULL::VARCHAR AS first_model, NULL::VARCHAR AS first_origin,
        if(facts ->> 'adapted_model' IS NULL OR (facts ->> 'adapted_model') IN (FROM known_names)
            OR bundle_hash IN (SELECT bundle_hash FROM _stored_revisions WHERE starts_with(origin, 'hub:')),
            facts, json_merge_patch(facts, '{"adapted_model": null}')::VARCHAR) AS facts)"""
}


def select(bench: Workbench, publisher: str, local: bool, stale: datetime) -> dict[str, int]:
    """Choose the rows to publish, as views in `bench`, and return the number of models left out for each reason.

    A repo that was last confirmed to be public before the time `stale` is never published.
    """
    bench.keep("judged", _JUDGED, {"local": local, "stale": stale})
    if unconfirmed := bench.column(f"SELECT DISTINCT model FROM judged WHERE withheld = '{STALE}' ORDER BY model"):
        raise SnapshotError(
            f"the Hub could not be asked whether {listed(unconfirmed)} {'are' if unconfirmed[1:] else 'is'} still "
            "public, so nothing was published; run this again online"
        )
    bench.keep("known_names", _KNOWN_NAMES, {"stale": stale})
    bench.keep("_stored_revisions", _REVISIONS, {"origin": f"snapshot:{publisher}"})
    bench.keep("_stored_sightings", _REPO_METADATA, {"stale": stale})
    bench.view("_stored_repos", _REPOS)
    for column, (tables, query) in NEEDED.items():
        bench.keep(f"needed_{column}", f"SELECT DISTINCT * FROM ({query}) needed({column})")
        for name in tables:
            columns = f"* REPLACE ({_NO_ID})" if TABLES[name].is_mutable else f"* {_BLANKED.get(name, '')}"
            bench.view(
                f"_stored_{name}", f"SELECT {columns} FROM own_{name} SEMI JOIN needed_{column} USING ({column})"
            )
    bench.view("_stored_weighings", _EMBEDDING_CHECKS)
    return {row["withheld"]: row["models"] for row in bench.dicts(_WITHHELD)}
