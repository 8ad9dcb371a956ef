-- What the nightly job knows of each Hub repo that it has seen.
-- repo: The repo id.
-- sha: The commit at which it was last listed.
-- state: queued, stored, no-tokenizer, inherited, awaiting-base, renamed or failed.
-- reason: Why it failed, as in `failures`; for a renamed repo, its new id.
-- attempts: Failed tries at this commit.
-- retry_at: When a failed repo is tried again; NULL if the fault is in its files, so that only a new commit will do.
-- downloads: Hub downloads in the 30 days before it was listed.
-- base_model: The model that its card names as its base.
CREATE VIEW repos AS
SELECT repo, sha, state, reason, attempts, retry_at, downloads, modified_at, base_model FROM _stored_repos
