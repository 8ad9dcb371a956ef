-- A row for each family: the models whose normal and byte tokens have the same bytes at the same ids, in any format.
-- family: The family's key, which is `bytes_hash` in `vocabularies`.
-- base: The member with the fewest tokens. Of several, one that names no base, is no GGUF, and has the most downloads.
-- models: How many members it has.
-- tokenizers: How many different tokenizers they have.
-- size: The number of tokens that all share.
-- downloads: Of all members together.
CREATE VIEW families AS
SELECT family, f.base.model AS base, models, tokenizers, size, downloads FROM _family_bases f
