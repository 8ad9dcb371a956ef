-- The tokens whose embedding rows look untrained to `vocabdb weights`. No prompt has confirmed them.
-- indicator: The row's distance from the unused rows: about 1 if trained, and 0 if like them or blank.
-- reason: Why it is suspect.
-- is_untrained: False for a row that is only near the unused ones.
-- is_finding: True for a template's marker, a stop token or an added token that `untrained-token` reports.
CREATE VIEW suspect_tokens AS
SELECT model, unnest(suspects, recursive := true)
FROM _latest JOIN _stored_weighings USING (model, revision, bundle_hash)
