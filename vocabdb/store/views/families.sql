-- A row for each family: the models whose normal and byte tokens have the same bytes at the same ids, in any format.
-- family: The family's key, which is `bytes_hash` in `vocabularies`.
-- base: The release that people know: a landmark, or else a member that names no base, that others name as theirs, that has the most downloads, or that is named after a well-known family. Of several, the one with the fewest tokens.
-- models: How many members it has.
-- tokenizers: How many different tokenizers they have.
-- size: The number of tokens that all share.
-- downloads: Of all members together.
CREATE VIEW families AS
SELECT family, f.base.model AS base, models, tokenizers, size, downloads FROM _family_bases f
