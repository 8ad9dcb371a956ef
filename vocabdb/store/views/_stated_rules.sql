-- The rules that each tokenizer's Replace, Prepend and Strip stages state.
CREATE VIEW _stated_rules AS
SELECT tokenizer_hash, rule.source, rule.target, rule.type FROM (
    SELECT tokenizer_hash, unnest(CASE step.type
        WHEN 'Replace' THEN [{
            source: coalesce(step.config ->> '$.pattern.String', step.config ->> '$.pattern.Regex'),
            target: step.config ->> 'content', type: CASE WHEN (step.config ->> '$.pattern.Regex') IS NULL THEN 'string' ELSE 'regex' END
        }]
        WHEN 'Prepend' THEN [{source: '\A', target: step.config ->> 'prepend', type: 'regex'}]
        WHEN 'Strip' THEN [
            {source: CASE WHEN (step.config ->> 'strip_left') = 'true' THEN '\A\s+' END, target: '', type: 'regex'},
            {source: CASE WHEN (step.config ->> 'strip_right') = 'true' THEN '\s+\z' END, target: '', type: 'regex'}
        ] END) AS rule
    FROM (SELECT tokenizer_hash, unnest(stages) AS step FROM _stored_tokenizers) WHERE step.stage = 'normalizer'
) WHERE rule.source IS NOT NULL
