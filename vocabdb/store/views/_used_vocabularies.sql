-- The base vocabularies of some revision's files. The others wait for compaction to drop them.
CREATE VIEW _used_vocabularies AS
SELECT vocab_hash FROM _stored_revisions
UNION
SELECT vocab_hash FROM _stored_tokenizers SEMI JOIN _files USING (tokenizer_hash)
