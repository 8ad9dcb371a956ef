-- The tokens in use by `NAME` or `NAME@REVISION`.
CREATE MACRO _revision_tokens(target) AS TABLE
SELECT v.id, v.token, v.bytes, v.kind FROM _vocab_tokens v JOIN _revision(target) r USING (vocab_hash)
WHERE NOT list_contains(r.hidden_ids, v.id)
UNION ALL
SELECT l.id, l.token, l.bytes, l.kind FROM _layer_tokens l JOIN _revision(target) r USING (tokenizer_hash)
WHERE NOT l.is_filler
UNION ALL
-- The error is in `id`, which no query can leave unread, and it takes the count so that it is no constant.
SELECT error(format('no stored model is named {} ({} found)', target, found)), NULL, NULL, NULL
FROM (SELECT count(*) AS found FROM _revision(target)) WHERE found = 0
