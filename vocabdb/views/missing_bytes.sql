-- A row for each byte that no token holds alone.
-- byte: 0 to 255.
-- in_utf8: Whether valid UTF-8 can hold it; C0, C1 and F5 to FF never occur.
-- effect: What becomes of text that needs it: `dropped`, or `unknown token`.
CREATE VIEW missing_bytes AS
SELECT model, byte, byte NOT IN (192, 193) AND byte < 245 AS in_utf8, effect
FROM (
    SELECT model, unnest(t.missing_bytes) AS byte, t.missing_effect AS effect
    FROM _latest JOIN _stored_tokenizers t USING (tokenizer_hash)
)
