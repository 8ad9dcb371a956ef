-- A row for each base vocabulary.
-- bytes_hash: A key of ids and bytes alone, so it is equal across formats.
-- size: The number of normal and byte tokens.
-- scripts: The number of tokens in each script.
CREATE VIEW vocabularies AS
SELECT vocab_hash, bytes_hash, size, scripts FROM _stored_vocabularies SEMI JOIN _used_vocabularies USING (vocab_hash)
