-- Each base vocabulary once: the normal and byte tokens. Join to `models` on `vocab_hash`.
CREATE VIEW vocab_tokens AS
SELECT * FROM _vocab_tokens SEMI JOIN _used_vocabularies USING (vocab_hash)
