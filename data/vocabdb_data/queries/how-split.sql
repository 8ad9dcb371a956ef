-- How does each tokenizer split a text, such as a number? Parameter: text.
WITH encoded AS MATERIALIZED (
    SELECT model, unnest(ids) AS id, generate_subscripts(ids, 1) AS position
    FROM (
        -- In one list, the models reach `encode` together, and it fetches their tokens at once.
        SELECT model, encode(model, $text) AS ids
        FROM (SELECT unnest(list(model)) AS model FROM (SELECT min(model) AS model FROM models GROUP BY tokenizer_hash))
    )
)
SELECT model, list(coalesce(text, token) ORDER BY position) AS pieces
FROM encoded JOIN (FROM tokens WHERE id IN (SELECT id FROM encoded)) USING (model, id)
GROUP BY model ORDER BY len(pieces), model
