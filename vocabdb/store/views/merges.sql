-- BPE merges. SentencePiece and rank files have none, since their scores or ranks set the order; `parts(model, id)` serves those too.
-- rank: The position in the list, from 0; a lower rank merges first.
-- left_token: The first part as the file spells it; the whole line if it is malformed.
-- right_token: The second part; NULL if the line is malformed.
-- result: The token that the merge makes.
-- left_id: The id of the first part; NULL if it is no token.
-- right_id: The id of the second part.
-- result_id: The id of the result.
-- bytes: What the result adds to decoded text.
-- left_bytes: What the first part adds.
-- right_bytes: What the second part adds.
CREATE VIEW merges AS
SELECT g.model, g.rank, g.left_token, g.right_token, g.result, l.id AS left_id, r.id AS right_id, w.id AS result_id,
    w.bytes, l.bytes AS left_bytes, r.bytes AS right_bytes
FROM (
    SELECT m.model, g.rank, g.left_token, g.right_token,
        g.left_token || CASE WHEN starts_with(g.right_token, m.prefix) THEN g.right_token[length(m.prefix) + 1:]
            ELSE g.right_token END AS result
    FROM _stored_merges g JOIN (
        SELECT model, merges_hash, scheme ->> 'continuing_prefix' AS prefix
        FROM _latest JOIN _stored_tokenizers USING (tokenizer_hash)
    ) m USING (merges_hash)
) g
LEFT JOIN _spellings l ON l.model = g.model AND l.token = g.left_token
LEFT JOIN _spellings r ON r.model = g.model AND r.token = g.right_token
LEFT JOIN _spellings w ON w.model = g.model AND w.token = g.result
