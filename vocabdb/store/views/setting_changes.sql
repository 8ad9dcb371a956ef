-- What each revision changed besides tokens, against the revision before it.
-- previous: The revision before it.
-- part: role, template, pipeline or option.
-- name: The role, the template's name, the stage, or the option.
-- before: Its earlier value; NULL if there was none. A role lists each token that a file claims for it, and the merges are a hash.
-- after: Its later value; NULL if there is none.
CREATE VIEW setting_changes AS
SELECT model, revision, previous, modified_at, part, name,
    max(value) FILTER (NOT is_after) AS before, max(value) FILTER (is_after) AS after
FROM (
    SELECT model, revision, previous, modified_at, unnest([previous_hash, bundle_hash]) AS side_hash,
        unnest([false, true]) AS is_after
    FROM _steps WHERE previous_hash <> bundle_hash
) JOIN _settings s ON s.bundle_hash = side_hash
GROUP BY model, revision, previous, modified_at, part, name HAVING before IS DISTINCT FROM after
