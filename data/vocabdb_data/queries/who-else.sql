-- Which models have a finding of one rule? Parameter: rule.
SELECT model, severity, message
FROM findings
WHERE rule = $rule
ORDER BY model
