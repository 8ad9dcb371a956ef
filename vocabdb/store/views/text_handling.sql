-- What each model does to text before it has tokens, found by encoding some, so it reads alike for every format.
-- Values are NULL where the files are not enough to encode, and until `vocabdb recheck` has run on an older store.
-- lowercases: Whether capitals become small letters.
-- strips_accents: Whether é becomes e.
-- unicode_form: NFC, NFD, NFKC, NFKD or none, whether a stage of that name does it or a character map.
-- digits: How numbers are cut: single, pairs, threes, either of those `from the right`, or learned (as the vocabulary happens to). NULL if digits are lost.
-- white_space: How a run of spaces and one of line breaks are cut: each joined, single or lost.
-- leading_space: Whether encoding puts a space before a text, and decoding takes one off: `added and stripped`, `added`, `stripped` or `kept`.
CREATE VIEW text_handling AS
SELECT model, lowercases, strips_accents, unicode_form, digits, white_space, leading_space
FROM _latest LEFT JOIN _stored_handlings USING (bundle_hash)
