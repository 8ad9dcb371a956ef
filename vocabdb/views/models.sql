-- A row for each model, at its latest revision.
-- source: Where it came from: path, hub, hf-cache, ollama or example.
-- algorithm: BPE, Unigram, WordPiece, WordLevel, Char or LongestMatch.
-- vocab_size: The number of ids in use, without GGUF filler.
-- embedding_rows: From the weights' header, else the config; NULL if neither is there.
-- exact_bytes: False where word boundaries stand in for spaces (WordPiece, `</w>`, `@@`).
-- base_model: The model that its card, or else its adapter_config.json, names as its base.
-- inherited: True if the repo has no tokenizer files, and shows those of its base model.
-- downloads: Hub downloads in the 30 days before it was last seen.
-- duplicate_groups: How many byte strings have several ids.
-- missing_bytes: How many of the 256 bytes have no token.
-- errors: How many stored findings are errors.
-- warnings: How many are warnings.
-- notes: How many are notes.
-- tokenizer_hash: Equal for models whose tokens, merges and pipeline are all equal.
-- author: The owner of its Hub repo.
-- license: As its card names it.
-- access: public, gated, private, disabled or deleted, when the Hub last said; NULL if it never has.
-- status: current; or, if the repo's newest commit is another, behind (still to fetch), broken or removed (its tokenizer is); or renamed or deleted.
CREATE VIEW models AS
SELECT m.model, m.source, m.revision, m.format, m.algorithm, m.vocab_size, m.embedding_rows, m.exact_bytes,
    m.vocab_hash, m.base_model, m.inherited, m.downloads, m.duplicate_groups, m.missing_bytes,
    c.errors, c.warnings, c.notes, m.tokenizer_hash, m.modified_at, m.ingested_at,
    c.rules_version < RULES_VERSION AS is_stale, nullif(regexp_extract(m.origin, '^hub:(.+)/', 1), '') AS author,
    s.license, s.access, coalesce(o.status, 'current') AS status
FROM _latest m LEFT JOIN _stored_checks c USING (bundle_hash)
LEFT JOIN _stored_sightings s ON m.origin = 'hub:' || s.repo
LEFT JOIN _outdated o USING (model)
