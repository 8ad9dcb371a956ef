-- The character maps of each model's files. A derived map covers the whole normalizer, with any precompiled one in it.
CREATE VIEW _maps AS
SELECT bundle_hash, unnest(CASE WHEN derived_hash IS NULL THEN charsmap_hashes ELSE [derived_hash] END) AS charsmap_hash,
    CASE WHEN derived_hash IS NULL THEN 'charsmap' ELSE 'derived' END AS type
FROM _stored_bundles JOIN _stored_tokenizers USING (tokenizer_hash) LEFT JOIN _stored_handlings USING (bundle_hash)
