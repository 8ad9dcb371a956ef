-- A row for each byte string that several ids share.
-- ids: The ids that have those bytes, in rising order.
-- kind: `byte fallback` for a byte piece beside its twin, which is expected. Else `repeated token` (one spelling twice), `added token` (an added or special token has another's bytes) or `other spelling`. NULL until `vocabdb recheck` has run on an older store.
CREATE VIEW duplicates AS
SELECT model, shared.bytes, shared.ids, kind
FROM (
    SELECT model, unnest(t.duplicates) AS shared, unnest(duplicate_kinds) AS kind
    FROM _latest JOIN _stored_tokenizers t USING (tokenizer_hash) LEFT JOIN _stored_handlings USING (bundle_hash)
)
