-- The models that have a token with exactly this text, found by the index. A leading space counts.
CREATE MACRO find_token(wanted_text) AS TABLE
SELECT * FROM find_bytes(encode(wanted_text))
