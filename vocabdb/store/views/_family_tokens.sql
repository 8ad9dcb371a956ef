-- The tokens of each family, with how many members a row stands for. A family has rows for each vocabulary and layer.
CREATE VIEW _family_tokens AS
SELECT family, id, bytes, text, models
FROM _vocab_tokens JOIN (
    SELECT bytes_hash AS family, vocab_hash, hidden_ids, count(*) AS models
    FROM _latest JOIN _stored_vocabularies USING (vocab_hash) GROUP BY ALL
) USING (vocab_hash)
WHERE NOT list_contains(hidden_ids, id)
UNION ALL
SELECT family, id, bytes, text, models
FROM _layer_tokens JOIN (
    SELECT bytes_hash AS family, tokenizer_hash, count(*) AS models
    FROM _latest JOIN _stored_vocabularies USING (vocab_hash) GROUP BY ALL
) USING (tokenizer_hash)
