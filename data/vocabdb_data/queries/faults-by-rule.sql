-- Which errors and warnings are the most common?
SELECT rule, severity, count(DISTINCT model) AS models, min(model) AS example
FROM findings
WHERE severity <> 'note'
GROUP BY ALL
ORDER BY severity, models DESC, rule
