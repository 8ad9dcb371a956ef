-- A row for each ingest or sync.
-- command: ingest, demo, sync, pull, recheck or repair.
-- started_at: In UTC.
-- finished_at: NULL if the run is still going, or was killed.
-- stored: Revisions stored.
-- skipped: Sources that were unchanged, or held no tokenizer.
-- failed: Rows added to `failures`.
-- api_requests: Requests charged to the Hub's API quota.
-- file_requests: Requests charged to its file quota.
-- bytes: Bytes received from the Hub.
-- stopped: Why the run ended before its work did, if it did.
CREATE VIEW runs AS
SELECT * EXCLUDE (row_id) FROM _stored_runs
