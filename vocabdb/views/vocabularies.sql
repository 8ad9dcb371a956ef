-- A row for each base vocabulary.
-- bytes_hash: A key of ids and bytes alone, so it is equal across formats.
-- size: The number of normal and byte tokens.
-- scripts: The number of tokens in each script.
-- first_run: The run that first stored it.
CREATE VIEW vocabularies AS
SELECT vocab_hash, bytes_hash, size, scripts, first_run FROM _stored_vocabularies
