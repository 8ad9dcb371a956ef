-- The tokens that differ between two stored models, each given as `NAME` or `NAME@REVISION`. `vocabdb diff` has the same rows.
-- change: moved (the same bytes at another id), added (only in b), removed (only in a), relabelled (an id that has a new special or added token, or had one) or merged (a had it at several ids, and b has fewer).
-- id_a: The id in a; NULL if added.
-- id_b: The id in b; NULL if removed.
-- token_a: The spelling in a.
-- token_b: The spelling in b.
-- kind_a: The kind in a.
-- kind_b: The kind in b.
-- bytes_b: The bytes in b, if relabelled.
CREATE MACRO diff(a, b) AS TABLE
SELECT * EXCLUDE (pair) FROM CHANGES_BETWEEN(
    SELECT 0 AS pair, true AS in_a, * FROM _revision_tokens(a) UNION ALL SELECT 0, false, * FROM _revision_tokens(b)
)
