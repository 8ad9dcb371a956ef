-- What the rules found when each model was stored. `checks` says which rules ran.
-- rule: The rule's name; `vocabdb explain RULE` says more.
-- severity: error, warning or note.
-- message: What is wrong.
-- hurts: Whom it hurts.
-- fix: What to do.
-- evidence: Files, ids, tokens and texts.
-- repair: What `vocabdb fix` can do: automatic, choice or none. NULL until `recheck` has renewed old findings.
-- why_none: Why an error or a warning has no repair.
CREATE VIEW findings AS
SELECT model, found.rule, found.severity, found.message, found.fix, found.evidence::JSON AS evidence, found.hurts,
    rules_version < RULES_VERSION AS is_stale, found.repair, found.why_none
FROM (SELECT model, rules_version, unnest(c.findings) AS found FROM _latest JOIN _stored_checks c USING (bundle_hash))
