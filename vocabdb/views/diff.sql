-- The tokens that differ between two stored models, each given as `NAME` or `NAME@REVISION`.
-- change: moved (the same bytes at another id), added (only in b) or removed (only in a).
-- id_a: The id in a; NULL if added.
-- id_b: The id in b; NULL if removed.
-- token_a: The spelling in a.
-- token_b: The spelling in b.
-- kind_a: The kind in a.
-- kind_b: The kind in b.
CREATE MACRO diff(a, b) AS TABLE
WITH tokens_a AS MATERIALIZED (SELECT * FROM _revision_tokens(a)),
    tokens_b AS MATERIALIZED (SELECT * FROM _revision_tokens(b))
SELECT * FROM _token_changes('tokens_a', 'tokens_b')
