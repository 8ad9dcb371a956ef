-- The tokens that are free for a new use: named as reserved or unused, with a row in the embedding, and in no role and no chat template. Sentinels such as T5's `<extra_id_0>` were trained, and are not among them.
CREATE VIEW spare_tokens AS
SELECT t.model, t.id, t.token
FROM (
    FROM tokens WHERE token[1] IN ('<', '[') AND regexp_full_match(
        token, '(?i)[<\[](.*(unused|reserved|placeholder|place▁holder|dummy).*|\W*(extra|control|special|pad)_?\d+\W*)[>\]]'
    )
) t JOIN _latest m USING (model)
WHERE t.id < coalesce(m.embedding_rows, t.id + 1)
    AND NOT EXISTS (FROM special_tokens s WHERE s.model = t.model AND s.id = t.id)
    AND NOT EXISTS (FROM chat_templates c WHERE c.model = t.model AND contains(c.template, t.token))
