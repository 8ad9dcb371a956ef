-- Which rules have run on each model.
-- rules_version: Rises when a release changes a rule; `vocabdb recheck` brings older findings up to date.
-- rules: The names of the rules that ran.
-- is_deep: Whether every token was tried for `unreachable-token`, as `--deep` asks, where a sample would do.
CREATE VIEW checks AS
SELECT model, rules_version, rules, rules_version < RULES_VERSION AS is_stale, is_deep
FROM _latest JOIN _stored_checks USING (bundle_hash)
