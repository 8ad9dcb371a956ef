-- A row for each file's claim about a special-token role, so that disagreement shows.
-- role: bos, eos, unk, pad, sep, cls, mask, or another name that a file uses.
-- token: The token; NULL if the file states an id that no token has.
-- id: Its id; NULL if the file names a token that the vocabulary lacks.
-- claimed_by: The file that says so, or `class default` or `known family`.
CREATE VIEW special_tokens AS
SELECT model, claim.role, claim.token, claim.id, claim.claimed_by
FROM (SELECT model, unnest(claims) AS claim FROM _latest JOIN _stored_bundles USING (bundle_hash))
