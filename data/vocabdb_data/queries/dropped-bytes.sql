-- Which models silently drop bytes that valid text can hold?
SELECT model, count(*) AS bytes, list(byte ORDER BY byte)[:12] AS first
FROM missing_bytes
WHERE in_utf8 AND effect = 'dropped'
GROUP BY model
ORDER BY bytes DESC, model
