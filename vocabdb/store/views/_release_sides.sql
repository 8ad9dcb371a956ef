-- The two models of each step from one stored release to the next.
CREATE VIEW _release_sides AS
SELECT family, position, unnest([previous_model, model]) AS model, unnest([previous_hash, bundle_hash]) AS bundle_hash,
    unnest([false, true]) AS is_after
FROM _releases WHERE previous IS NOT NULL
