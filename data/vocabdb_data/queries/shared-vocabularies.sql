-- Which models share a vocabulary?
SELECT count(*) AS models, min(vocab_size) AS smallest, list(model ORDER BY model)[:8] AS examples, base
FROM family_members JOIN models USING (model)
GROUP BY family, base
HAVING count(*) > 1
ORDER BY models DESC, examples
