-- How is one model's vocabulary spread over writing systems? Parameter: model.
SELECT coalesce(script, 'partial UTF-8') AS script, count(*) AS tokens
FROM tokens
WHERE model = $model
GROUP BY ALL
ORDER BY tokens DESC
