-- What are one model's longest tokens? Parameter: model.
SELECT id, octet_length(bytes) AS length, text
FROM tokens
WHERE model = $model
ORDER BY length DESC, id
LIMIT 20
