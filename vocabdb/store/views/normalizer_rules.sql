-- What the normalizer rewrites. `normalize(model, text)` runs it.
-- source: The text, or regex, that is replaced.
-- target: What takes its place.
-- type: `string` or `regex` for a Replace, Prepend or Strip stage, and `charsmap` for SentencePiece's map. `derived` is what the whole normalizer makes of a character, where it has a step such as NFC or lower-casing; an older store has those after `vocabdb recheck`.
CREATE VIEW normalizer_rules AS
SELECT model, source, target, type FROM _stated_rules r JOIN (SELECT model, tokenizer_hash FROM _latest) USING (tokenizer_hash)
UNION ALL
SELECT m.model, r.source, r.target, m.type
FROM _stored_charsmap_rules r JOIN (
    SELECT model, charsmap_hash, type FROM _latest JOIN _maps USING (bundle_hash)
) m USING (charsmap_hash)
