-- Every token of every model. Filter by model; for a survey, `vocab_tokens` is far smaller.
CREATE VIEW tokens AS
SELECT m.model, v.id, v.token, v.bytes, v.text, v.kind, v.score, v.script
FROM _vocab_tokens v JOIN _latest m USING (vocab_hash)
WHERE NOT list_contains(m.hidden_ids, v.id)
UNION ALL
SELECT m.model, l.id, l.token, l.bytes, l.text, l.kind, l.score, l.script
FROM _layer_tokens l JOIN _latest m USING (tokenizer_hash)
