-- The normalizer's rules that differ between two stored models, each given as `NAME` or `NAME@REVISION`. An older store needs `vocabdb recheck` for the rules of built-in steps.
-- source: The text, or regex, that one of them rewrites.
-- before: What a makes of it; NULL if it has no such rule.
-- after: What b makes of it; NULL if it has no such rule.
CREATE MACRO diff_rules(a, b) AS TABLE
-- Where a map and a Replace stage have the same source, the map's rule says more.
SELECT source, arg_min(target, is_stated) FILTER (NOT is_after) AS before,
    arg_min(target, is_stated) FILTER (is_after) AS after
FROM (SELECT *, false AS is_after FROM _revision_rules(a) UNION ALL SELECT *, true FROM _revision_rules(b))
GROUP BY source HAVING before IS DISTINCT FROM after
