-- The models that have a token with exactly these bytes, found by the index.
CREATE MACRO find_bytes(wanted) AS TABLE
SELECT m.model, i.id, i.token, i.bytes, try(decode(wanted)) AS text, i.kind
FROM _latest m JOIN (
    -- The detour through a list tells the planner that the hits are few, so it hashes them and not the models.
    SELECT unnest(list(hit), recursive := true) FROM _stored_token_index hit WHERE bytes = wanted
) i USING (vocab_hash)
WHERE NOT list_contains(m.hidden_ids, i.id)
UNION ALL
SELECT m.model, l.id, l.token, l.bytes, l.text, l.kind
FROM _layer_tokens l JOIN _latest m USING (tokenizer_hash)
WHERE l.bytes = wanted
