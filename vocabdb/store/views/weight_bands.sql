-- The verdict of `vocabdb weights` for each band of ids.
-- first_id: The band's lowest id.
-- last_id: Its highest.
-- verdict: fits, wrong or unknown.
-- fit: The share of its sampled tokens whose nearest row is their twin's; NULL if it has too few pairs to tell.
CREATE VIEW weight_bands AS
SELECT model, band['first'] AS first_id, band['last'] AS last_id, band.verdict, band.fit FROM (
    SELECT model, unnest(bands) AS band FROM _latest JOIN _stored_weighings USING (model, revision, bundle_hash)
)
