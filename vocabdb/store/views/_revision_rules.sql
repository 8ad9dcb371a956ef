-- The normalizer's rules of `NAME` or `NAME@REVISION`.
CREATE MACRO _revision_rules(target_name) AS TABLE
SELECT source, target, true AS is_stated FROM _stated_rules JOIN _revision(target_name) r USING (tokenizer_hash)
UNION ALL
SELECT source, target, false FROM _stored_charsmap_rules JOIN (
    SELECT charsmap_hash FROM _maps JOIN _revision(target_name) r USING (bundle_hash)
) USING (charsmap_hash)
UNION ALL
SELECT error(format('no stored model is named {} ({} found)', target_name, found)), NULL, NULL
FROM (SELECT count(*) AS found FROM _revision(target_name)) WHERE found = 0
