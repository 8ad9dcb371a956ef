-- The models whose repo no longer holds what is stored, as far as the nightly job knows.
CREATE VIEW _outdated AS
SELECT model, CASE
    WHEN state = 'renamed' THEN 'renamed'
    WHEN reason = 'deleted' THEN 'deleted'
    WHEN state = 'queued' OR retry_at IS NOT NULL OR reason = 'disabled' THEN 'behind'
    WHEN state = 'failed' THEN 'broken'
    ELSE 'removed' END AS status
FROM _latest m JOIN _stored_repos r ON m.origin = 'hub:' || r.repo
WHERE state = 'renamed' OR reason = 'deleted'
    OR r.sha NOT IN (m.revision, '') AND (source = 'hf-cache' OR coalesce(r.modified_at >= m.modified_at, true))
