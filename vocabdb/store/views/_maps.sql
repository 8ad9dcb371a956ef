-- The character maps of each model's files. A derived map covers the whole normalizer, with any precompiled one in it.
CREATE VIEW _maps AS
SELECT bundle_hash, unnest(if(derived_hash IS NULL, charsmap_hashes, [derived_hash])) AS charsmap_hash,
    if(derived_hash IS NULL, 'charsmap', 'derived') AS type
FROM _stored_bundles JOIN _stored_tokenizers USING (tokenizer_hash) LEFT JOIN _stored_handlings USING (bundle_hash)
