-- All that a model's files say besides tokens, as a row for each part and name.
CREATE VIEW _settings AS
SELECT bundle_hash, 'role' AS part, claim.role AS name,
    array_to_string(list_sort(list(DISTINCT concat_ws(' ', claim.token, '(' || claim.id || ')'))), ', ') AS value
FROM (SELECT bundle_hash, unnest(claims) AS claim FROM _stored_bundles) GROUP BY ALL
UNION ALL
SELECT bundle_hash, 'template', entry.name, array_to_string(list_sort(list(DISTINCT t.template)), chr(10))
FROM (SELECT bundle_hash, unnest(templates) AS entry FROM _stored_bundles)
JOIN _stored_templates t ON entry.template_hash = t.template_hash GROUP BY ALL
UNION ALL
SELECT bundle_hash, 'pipeline', name, value FROM _stored_bundles JOIN (
    SELECT tokenizer_hash, step.stage AS name,
        array_to_string(list(concat_ws(' ', step.type, nullif(step.config, '{}')) ORDER BY step.position), ', ') AS value
    FROM (SELECT tokenizer_hash, unnest(stages) AS step FROM _stored_tokenizers) GROUP BY ALL
) USING (tokenizer_hash)
UNION ALL
SELECT bundle_hash, 'pipeline', 'merges', merges_hash FROM _stored_bundles JOIN _stored_tokenizers USING (tokenizer_hash)
UNION ALL
SELECT bundle_hash, 'option', name, config ->> name FROM _stored_bundles, unnest([
    'tokenizer_class', 'add_bos_token', 'add_eos_token', 'add_prefix_space', 'clean_up_tokenization_spaces'
]) options(name)
UNION ALL
SELECT bundle_hash, 'option', 'embedding_rows', embedding_rows::VARCHAR FROM _stored_bundles
