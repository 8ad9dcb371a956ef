-- How many duplicates and missing bytes does each model have?
SELECT model, vocab_size, duplicate_groups, missing_bytes
FROM models
ORDER BY model
