-- Each stored landmark, also under a new name, and each stored release of a known wheel, with the stored one before it.
-- A wheel has no configs and no template, so the two kinds are not compared with each other.
CREATE VIEW _releases AS
WITH listed AS (
    SELECT * REPLACE (
        row_number() OVER (PARTITION BY family ORDER BY left(month || '-13', 7), repo IS NULL, position)::INTEGER AS position
    ) FROM (
        FROM (VALUES LANDMARKS) landmarks(family, position, release, month, repo)
        UNION ALL BY NAME FROM _wheel_models
    )
), stored AS (
    SELECT listed.*, m.model, m.source, m.bundle_hash, m.algorithm, m.vocab_size FROM listed
    LEFT JOIN (SELECT repo, reason AS new_name FROM _stored_repos WHERE state = 'renamed') USING (repo)
    JOIN _latest m ON m.model = coalesce(new_name, repo)
    UNION ALL
    SELECT listed.*, m.model, m.source, m.bundle_hash, m.algorithm, m.vocab_size FROM listed JOIN _latest m USING (origin)
    QUALIFY row_number() OVER (PARTITION BY origin ORDER BY length(m.model), m.model) = 1
)
SELECT family, position, release, month, model, source, bundle_hash, algorithm, vocab_size,
    lag(release) OVER earlier AS previous, lag(model) OVER earlier AS previous_model,
    lag(bundle_hash) OVER earlier AS previous_hash
FROM stored
WINDOW earlier AS (PARTITION BY family, repo IS NULL ORDER BY position)
