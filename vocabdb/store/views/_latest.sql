-- Each model's latest revision.
CREATE VIEW _latest AS
SELECT * FROM _stored_revisions WHERE is_latest
