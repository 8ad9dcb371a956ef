"""Queries on Hub repos, such as LoRA adapters, that have no tokenizer and so inherit their base model's."""

import json
from typing import Any

from vocabdb.hub import REPO_ID
from vocabdb.store.reader import Reader
from vocabdb.store.repos import Repo

# A card may give a former id, such as `gpt2`, or another letter case. `bases` has the present id.
_BASES = """
WITH RECURSIVE adapters AS (
    FROM _stored_repos WHERE state IN ('awaiting-base', 'inherited')
), hops(named, base, hop) AS (
    SELECT DISTINCT base_model, base_model, 0 FROM adapters
    UNION ALL
    SELECT named, reason, hop + 1 FROM hops JOIN _stored_repos ON lower(repo) = lower(base)
    WHERE state = 'renamed' AND lower(reason) <> lower(repo) AND hop < 8
), bases AS (
    SELECT named AS base_model, arg_max(base, hop) AS base FROM hops GROUP BY named
), stored AS (
    SELECT origin, model, bundle_hash, inherited FROM _latest WHERE starts_with(origin, 'hub:')
    QUALIFY row_number() OVER (PARTITION BY lower(origin) ORDER BY modified_at DESC NULLS LAST, model) = 1
)"""
_STALE = f"""{_BASES}
SELECT adapters.*, theirs.origin[5:] AS base,
    (SELECT facts FROM _stored_bundles WHERE bundle_hash = theirs.bundle_hash) AS facts
FROM adapters JOIN bases USING (base_model)
JOIN stored theirs ON lower(theirs.origin) = 'hub:' || lower(bases.base) AND lower(bases.base) <> lower(repo)
LEFT JOIN stored own ON own.origin = 'hub:' || repo
WHERE state = 'awaiting-base' OR own.inherited AND own.bundle_hash <> theirs.bundle_hash
LIMIT ?"""
_UNQUEUED = f"""{_BASES}, wanted AS (
    SELECT any_value(base) AS base, max(downloads) AS downloads FROM adapters JOIN bases USING (base_model)
    WHERE state = 'awaiting-base' AND list_contains(scopes, $scope) AND regexp_full_match(base, $id)
        AND 'hub:' || lower(base) NOT IN (SELECT lower(origin) FROM stored)
    GROUP BY lower(base)
)
SELECT coalesce(repo, base) AS repo, wanted.downloads
FROM wanted LEFT JOIN _stored_repos ON lower(repo) = lower(base) AND state <> 'renamed'
WHERE repo IS NULL OR NOT list_contains(scopes, $scope)"""


def stale_adapters(reader: Reader, limit: int) -> list[tuple[Repo, str, dict[str, Any]]]:
    """Return up to `limit` adapter repos that are not yet stored with their base model's current tokenizer.

    Each comes with the base model's repo id and that model's tokenizer columns of the `revisions` table.
    """
    adapters = []
    for row in reader.dicts(_STALE, [limit]):
        base = row.pop("base")
        facts = json.loads(row.pop("facts"))
        adapters.append((Repo.from_row(row), base, facts))
    return adapters


def unqueued_bases(reader: Reader, scope_key: str) -> dict[str, int | None]:
    """Return the base models that a sync scope's adapter repos are waiting for, but that the scope has not queued.

    Each base model's repo id maps to the highest download count among its waiting adapters.
    """
    return {row["repo"]: row["downloads"] for row in reader.dicts(_UNQUEUED, {"scope": scope_key, "id": REPO_ID})}
