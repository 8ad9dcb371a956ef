"""Queries for `report`: the new vocabularies, revisions, findings and failures of one ingest, sync or pull."""

from typing import Any

from vocabdb.store.reader import Reader

Row = dict[str, Any]

_NEW_VOCABULARIES = """
SELECT vocab_hash, any_value(size) AS size, count(DISTINCT model) AS models,
    first(model ORDER BY downloads DESC NULLS LAST, model) AS example
FROM _stored_vocabularies JOIN _stored_revisions USING (vocab_hash)
WHERE run <= $run GROUP BY vocab_hash HAVING min(run) = $run ORDER BY models DESC, example"""
# The models in the families that the run added to, grouped by their tokens. The group's model is the best known.
_TOKEN_SETS = """
WITH members AS (
    SELECT r AS stored, r.*, bytes_hash, size, sketch, min(run) OVER (PARTITION BY model) = $run AS is_new
    FROM (FROM _stored_revisions WHERE run <= $run) r JOIN _stored_vocabularies USING (vocab_hash)
    QUALIFY row_number() OVER (PARTITION BY model ORDER BY is_latest DESC, run DESC, ingested_at DESC) = 1
), touched AS (
    FROM members WHERE bytes_hash IN (SELECT bytes_hash FROM members WHERE is_new)
), layers AS (
    SELECT tokenizer_hash, bit_xor(hash(id::VARCHAR || ':' || hex(bytes))) AS layer
    FROM _stored_layers SEMI JOIN touched USING (tokenizer_hash) WHERE NOT is_filler GROUP BY ALL
)
SELECT bytes_hash, model, tokenizer_hash, vocab_size, size, sketch, stored, NOT is_new AS is_known,
    count(*) OVER alike AS models,
    coalesce(list({model: model, downloads: downloads}) FILTER (is_new) OVER alike, []) AS new_models
FROM touched LEFT JOIN layers USING (tokenizer_hash)
WINDOW alike AS (PARTITION BY bytes_hash, layer)
QUALIFY row_number() OVER (alike ORDER BY is_new, inherited, downloads DESC NULLS LAST, length(model), model) = 1
ORDER BY size, bytes_hash, is_new, if(is_new, vocab_size, -models), downloads DESC NULLS LAST, model"""
_NEAR = """
SELECT bytes_hash, model, size, sketch, r AS stored
FROM _stored_vocabularies JOIN _stored_revisions r USING (vocab_hash)
WHERE run <= $run AND list_has_any(sketch, $sketch::UINTEGER[])
QUALIFY 1 = row_number() OVER (
    PARTITION BY bytes_hash ORDER BY run = $run, downloads DESC NULLS LAST, vocab_size, model
)"""
_STILL_BROKEN = """
SELECT repo AS model, r.downloads, coalesce(reason, 'no-tokenizer') AS reason, r.modified_at::DATE AS since
FROM _stored_repos r LEFT JOIN (FROM _latest JOIN _outdated USING (model)) m ON origin = 'hub:' || repo
WHERE (status IN ('broken', 'removed') OR state = 'failed' AND retry_at IS NULL
        AND reason NOT IN ('gated', 'private', 'deleted', 'disabled'))
    AND NOT EXISTS (FROM _stored_failures f WHERE run = $run AND f.source IN (repo, m.model))
    AND $run = (SELECT max(run) FROM _stored_runs WHERE command = 'sync')
GROUP BY ALL ORDER BY r.downloads DESC NULLS LAST, repo"""
_REVISED = """
SELECT DISTINCT model, latest.downloads FROM _stored_revisions new JOIN _latest latest USING (model)
WHERE new.run = $run AND EXISTS (
    SELECT 1 FROM _stored_revisions old WHERE old.model = new.model AND old.bundle_hash <> new.bundle_hash
        AND (old.run < $run OR NOT $is_pull)
)"""
# The repos that have a stored model, and in which this run found no tokenizer to read.
_LOST = """
SELECT model, substr(sha, 1, 12) AS revision, status AS verdict, min(message) AS change, m.downloads
FROM _latest m JOIN _outdated USING (model) JOIN _stored_repos ON origin = 'hub:' || repo
JOIN _stored_failures f ON f.source IN (model, repo) AND f.run = $run
WHERE status IN ('removed', 'broken') GROUP BY ALL"""
_NEW_FINDINGS = """
SELECT model, downloads, severity, rule, message FROM finding_history h JOIN _latest USING (model)
WHERE h.run = $run AND is_new AND severity <> 'note' ORDER BY downloads DESC NULLS LAST, model, severity, rule"""
_FAILURES_BY_REASON = """
SELECT reason, count(DISTINCT source) AS sources, min(source) AS example FROM _stored_failures WHERE run = $run
GROUP BY reason ORDER BY sources DESC, reason"""
_BACKLOG = """
SELECT CASE state WHEN 'queued' THEN 'the next run' WHEN 'failed' THEN 'another try' ELSE 'a base model' END
    AS waits_for, count(*) AS repos, first(repo ORDER BY downloads DESC NULLS LAST, repo) AS example
FROM _stored_repos WHERE (state IN ('queued', 'awaiting-base') OR retry_at IS NOT NULL)
    AND $run = (SELECT max(run) FROM _stored_runs WHERE command = 'sync')
GROUP BY ALL ORDER BY waits_for DESC"""
_NEW_ERRORS = """
WITH errors AS (
    SELECT model, run, found.rule FROM (
        SELECT model, run, unnest(findings) AS found FROM _stored_revisions JOIN _stored_checks USING (bundle_hash)
        WHERE errors > 0
    ) WHERE found.severity = 'error'
)
SELECT rule, list(DISTINCT model ORDER BY model) AS models FROM errors new
WHERE run = $run AND NOT EXISTS (SELECT 1 FROM errors WHERE model = new.model AND rule = new.rule AND run < $run)
GROUP BY rule ORDER BY len(models) DESC, rule"""


def new_vocabularies(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_NEW_VOCABULARIES, {"run": run})


def token_sets(reader: Reader, run: int) -> list[Row]:
    """Return a row for each distinct set of tokens in the families to which `run` added a model, family by family.

    In a family, the sets that were known before come first. `stored` is the revision of the set's `model`.
    """
    return reader.dicts(_TOKEN_SETS, {"run": run})


def vocabularies_near(reader: Reader, sketch: list[int], run: int) -> list[Row]:
    return reader.dicts(_NEAR, {"sketch": sketch, "run": run})


def still_broken(reader: Reader, run: int) -> list[Row]:
    """Return the repos whose tokenizer broke on an earlier night. As with `backlog`, `run` must be the latest sync."""
    return reader.dicts(_STILL_BROKEN, {"run": run})


def revised_models(reader: Reader, run: int, is_pull: bool) -> dict[str, int | None]:
    """Return the download count, by name, of each already known model whose files changed in the run numbered `run`.

    With `is_pull`, a new model that arrived with several revisions does not count as changed.
    """
    return {row["model"]: row["downloads"] for row in reader.dicts(_REVISED, {"run": run, "is_pull": is_pull})}


def lost_tokenizers(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_LOST, {"run": run})


def new_findings(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_NEW_FINDINGS, {"run": run})


def failures_by_reason(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_FAILURES_BY_REASON, {"run": run})


def backlog(reader: Reader, run: int) -> list[Row]:
    """Count the repos still in the queue of `sync`, by what they wait for.

    Only the present queue is known, so the result is empty unless `run` is the latest sync.
    """
    return reader.dicts(_BACKLOG, {"run": run})


def new_errors(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_NEW_ERRORS, {"run": run})
