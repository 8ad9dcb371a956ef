-- Every stored revision of every model.
-- is_latest: True for the revision that the other views show.
-- title: The commit's title, where the history was ingested.
-- vocab_size: The number of ids in use.
-- tokenizer_hash: Equal for revisions whose tokens, merges and pipeline are all equal.
CREATE VIEW revisions AS
SELECT model, revision, modified_at, ingested_at, vocab_hash, is_latest, title, vocab_size, tokenizer_hash, run
FROM _stored_revisions
