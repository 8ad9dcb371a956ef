-- A row for each character of ASCII, Latin-1 and common punctuation that a model loses, alone or inside a word. One that only gets another case or form is not lost, nor is a control character that the normalizer takes out. A model has no rows while its `models.lost_characters` is NULL.
-- character: The character.
-- effect: `dropped`, `unknown token` or `encoding fails`.
CREATE VIEW missing_characters AS
SELECT model, lost."character", lost.effect
FROM (SELECT model, unnest(lost_characters) AS lost FROM _latest JOIN _stored_handlings USING (bundle_hash))
