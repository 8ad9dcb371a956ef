-- BPE merges. SentencePiece and rank files have none: their scores or ranks set the order.
-- rank: The position in the list, from 0; a lower rank merges first.
-- left_token: The first part as the file spells it; the whole line if it is malformed.
-- right_token: The second part; NULL if the line is malformed.
-- result: The token that the merge makes.
CREATE VIEW merges AS
SELECT m.model, g.rank, g.left_token, g.right_token,
    g.left_token || CASE WHEN starts_with(g.right_token, m.prefix) THEN g.right_token[length(m.prefix) + 1:]
        ELSE g.right_token END AS result
FROM _stored_merges g JOIN (
    SELECT model, merges_hash, scheme ->> 'continuing_prefix' AS prefix
    FROM _latest JOIN _stored_tokenizers USING (tokenizer_hash)
) m USING (merges_hash)
