-- Each family with its base: the member that people are likeliest to know.
CREATE VIEW _family_bases AS
SELECT bytes_hash AS family, count(*) AS models, count(DISTINCT m.tokenizer_hash) AS tokenizers, min(size) AS size,
    sum(downloads)::BIGINT AS downloads,
    arg_min((model, m.tokenizer_hash)::STRUCT(model VARCHAR, tokenizer_hash VARCHAR),
        (inherited, NOT is_landmark, base_model IS NOT NULL, -coalesce(named_by, 0), -coalesce(downloads, 0),
            is_derived, NOT has_known_name, format = 'gguf', vocab_size, errors > 0, length(model), model)
    ) AS base
FROM (
    SELECT *, model IN (SELECT repo FROM (VALUES LANDMARKS) landmarks(family, position, release, month, repo)) AS is_landmark,
        regexp_matches(lower(model), '(^|/)(gguf-|ggml-vocab-)?(KNOWN_NAMES)[^/]*$') AS has_known_name,
        regexp_matches(lower(model), '(^|[^a-z])(ft|sft|dpo|q?lora|finetuned?|merged?|test|fixture|random)([^a-z]|$)')
            AS is_derived
    FROM _latest LEFT JOIN (SELECT base_model AS model, count(*) AS named_by FROM _latest GROUP BY ALL) USING (model)
) m JOIN _stored_vocabularies USING (vocab_hash) LEFT JOIN _stored_checks USING (bundle_hash)
GROUP BY bytes_hash
