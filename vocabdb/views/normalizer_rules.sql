-- What the normalizer rewrites: Replace rules and decompiled character maps.
-- source: The text, or regex, that is replaced.
-- target: What takes its place.
-- type: string, regex or charsmap.
CREATE VIEW normalizer_rules AS
SELECT model, coalesce(config ->> '$.pattern.String', config ->> '$.pattern.Regex') AS source,
    config ->> 'content' AS target,
    CASE WHEN (config ->> '$.pattern.Regex') IS NULL THEN 'string' ELSE 'regex' END AS type
FROM pipeline
WHERE stage = 'normalizer' AND pipeline.type = 'Replace'
UNION ALL
SELECT m.model, r.source, r.target, 'charsmap'
FROM _stored_charsmap_rules r JOIN (
    SELECT model, unnest(charsmap_hashes) AS charsmap_hash
    FROM _latest JOIN _stored_tokenizers USING (tokenizer_hash)
) m USING (charsmap_hash)
