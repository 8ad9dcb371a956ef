-- What `vocabdb weights` last said of each stored model that it was run on.
-- file: The checkpoint whose rows were read.
-- verdict: fits, wrong or unknown: whether the weights were trained with this tokenizer.
-- fit: The share of sampled tokens whose nearest row is their twin's.
-- breaks_at: About the first wrong id, where lower ones fit.
-- fitting: The vocabularies that fit instead.
-- suspects: How many tokens look untrained; NULL if the rows were not all read.
-- weighed_at: When the rows were read, in UTC.
-- reason: The verdict in a sentence.
CREATE VIEW weights AS
SELECT model, w.file, verdict, fit, breaks_at, fitting, CASE WHEN is_scanned THEN len(suspects) END AS suspects,
    weighed_at, reason
FROM _latest JOIN _stored_weighings w USING (model, revision, bundle_hash)
