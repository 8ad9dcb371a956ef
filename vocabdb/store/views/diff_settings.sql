-- What differs besides tokens between two stored models, each given as `NAME` or `NAME@REVISION`.
-- part: role, template, pipeline or option.
-- name: The role, the template's name, the stage, or the option.
-- before: Its earlier value; NULL if there was none. A role lists each token that a file claims for it, and the merges are a hash.
-- after: Its later value; NULL if there is none.
CREATE MACRO diff_settings(a, b) AS TABLE
SELECT part, name, max(value) FILTER (NOT is_after) AS before, max(value) FILTER (is_after) AS after
FROM (
    SELECT coalesce(max(bundle_hash), error('no stored model is named ' || a || repeat('', count(*)))) AS bundle_hash,
        false AS is_after
    FROM _revision(a)
    UNION ALL
    SELECT coalesce(max(bundle_hash), error('no stored model is named ' || b || repeat('', count(*)))), true
    FROM _revision(b)
) JOIN _settings USING (bundle_hash)
GROUP BY part, name HAVING before IS DISTINCT FROM after
