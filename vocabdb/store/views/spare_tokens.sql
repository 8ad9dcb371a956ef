-- The tokens that are free for a new use. Each has a row in the embedding, no role, and no place in a chat template. It is named as reserved or unused, or is a special token of a chat model. Tokens for media, and sentinels such as T5's `<extra_id_0>`, are not among them.
CREATE VIEW spare_tokens AS
SELECT t.model, t.id, t.token
FROM (
    FROM tokens WHERE token[1] IN ('<', '[') AND (
        regexp_full_match(
            token, '(?i)[<\[](.*(unused|reserved|placeholder|place▁holder|dummy).*|\W*(extra|control|special|pad)_?\d+\W*)[>\]]'
        ) OR (
            kind = 'special' AND model IN (SELECT model FROM chat_templates)
            AND NOT regexp_matches(token, '(?i)image|video|vision|audio|img|extra_id')
        )
    )
) t JOIN _latest m USING (model)
WHERE t.id < coalesce(m.embedding_rows, t.id + 1)
    AND NOT EXISTS (FROM special_tokens s WHERE s.model = t.model AND s.id = t.id)
    AND NOT EXISTS (FROM chat_templates c WHERE c.model = t.model AND contains(c.template, t.token))
