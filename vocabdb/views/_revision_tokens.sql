-- The tokens in use by `NAME` or `NAME@REVISION`.
CREATE MACRO _revision_tokens(target) AS TABLE
WITH candidates AS (
    SELECT tokenizer_hash, vocab_hash, hidden_ids, 0 AS preference FROM _latest WHERE model = target
    UNION ALL
    SELECT tokenizer_hash, vocab_hash, hidden_ids, 1 FROM _stored_revisions
    WHERE model = regexp_extract(target, '^(.*)@', 1) AND starts_with(revision, regexp_extract(target, '@([^@]*)$', 1))
), chosen AS MATERIALIZED (
    SELECT * FROM candidates ORDER BY preference LIMIT 1
)
SELECT v.id, v.token, v.bytes, v.kind FROM _vocab_tokens v JOIN chosen c USING (vocab_hash)
WHERE NOT list_contains(c.hidden_ids, v.id)
UNION ALL
SELECT l.id, l.token, l.bytes, l.kind FROM _layer_tokens l JOIN chosen USING (tokenizer_hash) WHERE NOT l.is_filler
UNION ALL
SELECT NULL, error(format('no stored model is named {} ({} found)', target, found)), NULL, NULL
FROM (SELECT count(*) AS found FROM chosen) WHERE found = 0
