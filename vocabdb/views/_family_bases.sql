-- Each family with its base: the member with the fewest tokens, which the others extend.
CREATE VIEW _family_bases AS
SELECT bytes_hash AS family, count(*) AS models, count(DISTINCT m.tokenizer_hash) AS tokenizers, min(size) AS size,
    sum(downloads)::BIGINT AS downloads,
    arg_min((model, m.tokenizer_hash)::STRUCT(model VARCHAR, tokenizer_hash VARCHAR),
        (inherited, vocab_size, base_model IS NOT NULL, format = 'gguf', -coalesce(downloads, 0), errors > 0,
            length(model), model)
    ) AS base
FROM _latest m JOIN _stored_vocabularies USING (vocab_hash) LEFT JOIN _stored_checks USING (bundle_hash)
GROUP BY bytes_hash
