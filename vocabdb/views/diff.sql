-- The tokens that differ between two stored models, each given as `NAME` or `NAME@REVISION`.
-- change: moved (the same bytes at another id), added (only in b) or removed (only in a).
-- id_a: The id in a; NULL if added.
-- id_b: The id in b; NULL if removed.
-- token_a: The spelling in a.
-- token_b: The spelling in b.
-- kind_a: The kind in a.
-- kind_b: The kind in b.
CREATE MACRO diff(a, b) AS TABLE
-- Subqueries, not CTEs: DuckDB 1 cannot read an exported macro that has a CTE.
SELECT CASE WHEN count(*) = 2 THEN 'moved' WHEN bool_and(in_a) THEN 'removed' ELSE 'added' END AS change, bytes,
    min(id) FILTER (in_a) AS id_a, min(id) FILTER (NOT in_a) AS id_b,
    min(token) FILTER (in_a) AS token_a, min(token) FILTER (NOT in_a) AS token_b,
    min(kind) FILTER (in_a) AS kind_a, min(kind) FILTER (NOT in_a) AS kind_b
FROM (
    SELECT *, row_number() OVER (PARTITION BY in_a, bytes, paired_as ORDER BY id) AS nth
    FROM (
        -- Among duplicates, byte pieces pair with byte pieces as far as they go. The rest get NULL.
        SELECT *, CASE
            WHEN row_number() OVER (PARTITION BY bytes, kind = 'byte', in_a ORDER BY id)
                <= count(*) OVER (PARTITION BY bytes, kind = 'byte')
                - count(*) OVER (PARTITION BY bytes, kind = 'byte', in_a)
            THEN kind = 'byte' END AS paired_as
        FROM (
            -- Tokens that keep their id are set aside first.
            FROM (SELECT *, true AS in_a FROM _revision_tokens(a) UNION ALL SELECT *, false FROM _revision_tokens(b))
            QUALIFY count(*) OVER (PARTITION BY id, bytes) = 1
        )
    )
)
GROUP BY bytes, paired_as, nth
