-- Each landmark that is stored, also under a new name, with the stored one before it.
CREATE VIEW _releases AS
SELECT family, position, release, month, m.model, m.bundle_hash, m.algorithm, m.vocab_size,
    lag(release) OVER earlier AS previous, lag(m.model) OVER earlier AS previous_model,
    lag(m.bundle_hash) OVER earlier AS previous_hash
FROM (VALUES LANDMARKS) landmarks(family, position, release, month, repo)
LEFT JOIN (SELECT repo, reason AS new_name FROM _stored_repos WHERE state = 'renamed') USING (repo)
JOIN _latest m ON m.model = coalesce(new_name, repo)
WINDOW earlier AS (PARTITION BY family ORDER BY position)
