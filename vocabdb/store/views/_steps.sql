-- Each revision with the one before it, in the order of `vocabdb log`.
CREATE VIEW _steps AS
SELECT model, revision, is_latest, modified_at, ingested_at, run, bundle_hash,
    lag(revision) OVER history AS previous, lag(bundle_hash) OVER history AS previous_hash
FROM _stored_revisions
WINDOW history AS (
    PARTITION BY model ORDER BY is_latest,
        coalesce(CASE WHEN starts_with(origin, 'hub:') THEN modified_at END, ingested_at), ingested_at
)
