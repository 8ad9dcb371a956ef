-- The tokens of every vocabulary file of every revision, as that file has them.
-- The primary file also shows the tokens that side files append to it.
CREATE VIEW file_tokens AS
SELECT f.model, f.revision, f.file, v.id, v.token, v.bytes, v.text, v.kind, v.score, v.script
FROM _vocab_tokens v JOIN (
    SELECT model, revision, file, vocab_hash, hidden_ids FROM _files JOIN _stored_tokenizers USING (tokenizer_hash)
) f USING (vocab_hash)
WHERE NOT list_contains(f.hidden_ids, v.id)
UNION ALL
SELECT f.model, f.revision, f.file, l.id, l.token, l.bytes, l.text, l.kind, l.score, l.script
FROM _layer_tokens l JOIN _files f USING (tokenizer_hash)
UNION ALL
SELECT f.model, f.revision, f.file, l.id, l.token, l.bytes, l.text, l.kind, l.score, l.script
FROM _layer_tokens l JOIN _files f ON f.model_tokenizer_hash = l.tokenizer_hash
WHERE f.is_primary AND l.is_appended
