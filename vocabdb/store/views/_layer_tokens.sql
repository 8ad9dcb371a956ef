-- Every tokenizer's layer, in the columns of a token.
CREATE VIEW _layer_tokens AS
SELECT tokenizer_hash, id, token, bytes, CASE WHEN script IS NOT NULL THEN decode(bytes) END AS text,
    kind, score, script, is_appended, is_filler
FROM _stored_layers
