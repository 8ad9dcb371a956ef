-- Every stored base vocabulary, with bytes put together from the two columns that share them.
CREATE VIEW _vocab_tokens AS
SELECT vocab_hash, id, token, coalesce(raw, encode(text)) AS bytes, text, kind, score, script
FROM _stored_vocab_tokens
