-- Where do a model's files name different tokens for one role?
SELECT model, role, list(DISTINCT token) AS tokens, list(DISTINCT claimed_by) AS files
FROM special_tokens
GROUP BY model, role
HAVING count(DISTINCT id) > 1
ORDER BY model, role
