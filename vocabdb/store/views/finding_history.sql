-- The findings of every revision, and whether each is new with it.
-- rule: The rule's name.
-- severity: error, warning or note.
-- message: What is wrong.
-- is_new: True unless the revision before had a finding of this rule and severity.
-- is_first: True for the model's first stored revision, of which every finding is new.
-- is_latest: True for the revision that the other views show.
CREATE VIEW finding_history AS
SELECT model, revision, modified_at, ingested_at, run, found.rule, found.severity, found.message,
    NOT coalesce(list_contains(earlier, found.severity || found.rule), false) AS is_new, is_first, is_latest
FROM (
    SELECT s.*, previous IS NULL AS is_first, unnest(c.findings) AS found,
        [f.severity || f.rule FOR f IN p.findings] AS earlier
    FROM _steps s JOIN _stored_checks c USING (bundle_hash) LEFT JOIN _stored_checks p ON p.bundle_hash = previous_hash
)
