-- The added tokens, which are matched whole in the text before the rest of it is tokenized.
-- declared_id: The id that the file states; loaders may ignore it. NULL if the file only names the token.
-- token: The token's content.
-- special: Whether decoding can skip it.
-- normalized: Whether it is matched after the normalizer, which is then applied to it too.
-- lstrip: Whether it swallows white space before it.
-- rstrip: Whether it swallows white space after it.
-- single_word: Whether it matches only as a whole word.
-- declared_in: The file or format that declares it, or `class default` or `known family`.
CREATE VIEW added_tokens AS
SELECT m.model, l.id, l.declared_id, l.token, l.special, l.normalized, l.lstrip, l.rstrip, l.single_word,
    l.declared_in
FROM _stored_layers l JOIN _latest m USING (tokenizer_hash)
WHERE l.declared_in IS NOT NULL
