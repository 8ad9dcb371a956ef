-- The files that were read, for every revision.
-- format: As in `models`, or merges or config.
-- size: In bytes.
-- sha256: Of the whole file; NULL for a large local GGUF, of which only the header is read.
-- git_id: The git blob id, by which the Hub lists small files.
-- is_primary: True for the vocabulary file that the other views show.
CREATE VIEW files AS
SELECT model, revision, file, format, size, sha256, is_primary, git_id FROM _files
