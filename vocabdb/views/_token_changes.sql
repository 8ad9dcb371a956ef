-- Pairs the tokens of two tables by bytes. Those that keep their id are set aside first; among the rest,
-- duplicates pair a byte piece with a byte piece where they can, and in id order otherwise.
CREATE MACRO _token_changes(first, second) AS TABLE
WITH only_a AS (
    SELECT *, row_number() OVER (PARTITION BY bytes, kind = 'byte' ORDER BY id) AS nth
    FROM query_table(first) ANTI JOIN query_table(second) USING (id, bytes)
), only_b AS (
    SELECT *, row_number() OVER (PARTITION BY bytes, kind = 'byte' ORDER BY id) AS nth
    FROM query_table(second) ANTI JOIN query_table(first) USING (id, bytes)
), alike AS (
    SELECT a.bytes, a.id AS id_a, b.id AS id_b, a.token AS token_a, b.token AS token_b, a.kind AS kind_a, b.kind AS kind_b
    FROM only_a a JOIN only_b b ON a.bytes = b.bytes AND a.nth = b.nth AND (a.kind = 'byte') = (b.kind = 'byte')
), rest_a AS (
    SELECT id, token, bytes, kind, row_number() OVER (PARTITION BY bytes ORDER BY id) AS nth
    FROM only_a ANTI JOIN alike ON id = id_a
), rest_b AS (
    SELECT id, token, bytes, kind, row_number() OVER (PARTITION BY bytes ORDER BY id) AS nth
    FROM only_b ANTI JOIN alike ON id = id_b
)
SELECT CASE WHEN id_a IS NULL THEN 'added' WHEN id_b IS NULL THEN 'removed' ELSE 'moved' END AS change, *
FROM (
    SELECT * FROM alike
    UNION ALL
    SELECT bytes, a.id, b.id, a.token, b.token, a.kind, b.kind FROM rest_a a FULL JOIN rest_b b USING (bytes, nth)
)
