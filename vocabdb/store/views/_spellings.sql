-- Each model's own tokens by their spelling, for the merges that name them. A repeated spelling has its last id.
CREATE VIEW _spellings AS
SELECT model, token, max(id) AS id, arg_max(bytes, id) AS bytes FROM (
    SELECT m.model, v.id, v.token, v.bytes FROM _vocab_tokens v JOIN _latest m USING (vocab_hash)
    WHERE vocab_hash IN (SELECT vocab_hash FROM _stored_tokenizers WHERE merges_hash IS NOT NULL)
    UNION ALL
    SELECT m.model, l.id, l.token, l.bytes FROM _stored_layers l JOIN _latest m USING (tokenizer_hash) WHERE l.in_model
) GROUP BY model, token
