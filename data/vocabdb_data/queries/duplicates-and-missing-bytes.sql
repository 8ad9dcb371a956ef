-- How many duplicates and missing bytes does each model have, and how many of them do harm?
SELECT model, vocab_size, duplicate_groups, missing_bytes, harmful_duplicates, dropped_bytes, lost_characters
FROM models
ORDER BY model
