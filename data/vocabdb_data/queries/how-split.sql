-- How does each tokenizer split a text, such as a number? Parameter: text.
SELECT model, list(coalesce(t.text, t.token) ORDER BY position) AS pieces
FROM (
    SELECT model, unnest(ids) AS id, generate_subscripts(ids, 1) AS position
    FROM (
        -- In one list, the models reach `encode` together, and it fetches their tokens at once.
        SELECT model, encode(model, $text) AS ids
        FROM (SELECT unnest(list(model)) AS model FROM (SELECT min(model) AS model FROM models GROUP BY tokenizer_hash))
    )
) JOIN tokens t USING (model, id)
GROUP BY model ORDER BY len(pieces), model
