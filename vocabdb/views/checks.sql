-- Which rules have run on each model. A costly rule is there only after `--deep`.
-- rules_version: Rises when a release changes a rule; `vocabdb recheck` brings older findings up to date.
-- rules: The names of the rules that ran.
CREATE VIEW checks AS
SELECT model, rules_version, rules, rules_version < RULES_VERSION AS is_stale
FROM _latest JOIN _stored_checks USING (bundle_hash)
