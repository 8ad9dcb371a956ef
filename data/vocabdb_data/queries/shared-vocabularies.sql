-- Which models share a vocabulary?
SELECT count(*) AS models, min(vocab_size) AS smallest, list(model ORDER BY model)[:8] AS examples
FROM models
GROUP BY vocab_hash
HAVING count(*) > 1
ORDER BY models DESC, examples
