-- Every file of every revision.
CREATE VIEW _files AS
SELECT model, revision, model_tokenizer_hash, unnest(entry)
FROM (
    SELECT r.model, r.revision, r.tokenizer_hash AS model_tokenizer_hash, unnest(b.files) AS entry
    FROM _stored_revisions r JOIN _stored_bundles b USING (bundle_hash)
)
