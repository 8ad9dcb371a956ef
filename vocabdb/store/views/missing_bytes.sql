-- A row for each byte that no token holds alone. For a vocabulary of characters, ask `missing_characters`.
-- byte: 0 to 255.
-- in_utf8: Whether valid UTF-8 can hold it; C0, C1 and F5 to FF never occur.
-- effect: What becomes of text that holds it, found by encoding. A loss: `dropped`, `unknown token` or `encoding fails`. Harmless: `rewritten by the normalizer`, `separator`, `only inside whole characters`, `only inside longer tokens` or `never in UTF-8`. NULL where the files are not enough to encode, and until `vocabdb recheck` has run on an older store.
-- is_loss: Whether the effect is a loss.
CREATE VIEW missing_bytes AS
SELECT model, byte, in_utf8, effect, effect IN ('dropped', 'unknown token', 'encoding fails') AS is_loss
FROM (
    SELECT model, byte, byte NOT IN (192, 193) AND byte < 245 AS in_utf8, CASE WHEN in_utf8 THEN found ELSE 'never in UTF-8' END AS effect
    FROM (
        SELECT model, unnest(t.missing_bytes) AS byte, unnest(byte_effects) AS found
        FROM _latest JOIN _stored_tokenizers t USING (tokenizer_hash) LEFT JOIN _stored_handlings USING (bundle_hash)
    )
)
