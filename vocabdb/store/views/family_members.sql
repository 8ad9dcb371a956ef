-- Each model with its family, and what it has that the family's base lacks.
-- family: The family's key in `families`.
-- base: The family's base.
-- base_model: The model that it names as its own base, which may be another member.
-- added: How many of its tokens the base does not have at that id.
-- added_tokens: Those tokens, in id order.
-- downloads: Hub downloads in the 30 days before it was last seen.
CREATE VIEW family_members AS
SELECT m.model, f.family, f.base.model AS base, m.base_model, coalesce(len(a.tokens), 0) AS added,
    coalesce(a.tokens, []) AS added_tokens, m.downloads
FROM _latest m JOIN _stored_vocabularies v USING (vocab_hash) JOIN _family_bases f ON f.family = v.bytes_hash
LEFT JOIN (
    SELECT own.tokenizer_hash, list(token ORDER BY id) AS tokens FROM (
        SELECT l.tokenizer_hash, l.id, l.token, l.bytes, b.base.tokenizer_hash AS base_hash
        FROM _stored_layers l JOIN _stored_tokenizers USING (tokenizer_hash)
        JOIN _stored_vocabularies w USING (vocab_hash) JOIN _family_bases b ON b.family = w.bytes_hash
        WHERE NOT l.is_filler
    ) own ANTI JOIN _stored_layers theirs
        ON theirs.tokenizer_hash = own.base_hash AND theirs.id = own.id AND theirs.bytes = own.bytes
    GROUP BY own.tokenizer_hash
) a USING (tokenizer_hash)
