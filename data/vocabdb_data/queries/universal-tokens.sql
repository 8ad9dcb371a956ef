-- Which long tokens do the most vocabularies have?
SELECT text, count(DISTINCT vocab_hash) AS vocabularies
FROM vocab_tokens
WHERE length(text) >= 12
GROUP BY text
ORDER BY vocabularies DESC, text
LIMIT 20
