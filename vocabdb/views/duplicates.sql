-- A row for each byte string that several ids share.
-- ids: The ids that have those bytes, in rising order.
CREATE VIEW duplicates AS
SELECT model, shared.bytes, shared.ids
FROM (SELECT model, unnest(t.duplicates) AS shared FROM _latest JOIN _stored_tokenizers t USING (tokenizer_hash))
