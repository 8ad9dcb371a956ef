-- The revision that `NAME` or `NAME@REVISION` means. A whole name matches first.
CREATE MACRO _revision(target) AS TABLE
SELECT bundle_hash, tokenizer_hash, vocab_hash, hidden_ids FROM _stored_revisions
WHERE model IN (target, regexp_extract(target, '^(.*)@', 1))
    AND CASE WHEN model = target THEN is_latest ELSE starts_with(revision, regexp_extract(target, '@([^@]*)$', 1)) END
ORDER BY model <> target, revision LIMIT 1
