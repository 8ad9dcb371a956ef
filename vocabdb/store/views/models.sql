-- A row for each model, at its latest revision.
-- source: Where it came from: path, hub, hf-cache, ollama, archive, package or example.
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
-- license: As its card names it, or as its maker does for one of the demo's wheels.
-- access: public, gated, private, disabled or deleted, when the Hub last said; NULL if it never has.
-- status: current; or, if the repo's newest commit is another, behind (still to fetch), broken or removed (its tokenizer is); or renamed or deleted.
-- tokenizer_class: As its config names it, or else as transformers picks it for the model type. This and the following columns are NULL until `vocabdb recheck` has run on an older store.
-- model_type: That of config.json, or a GGUF's architecture.
-- max_length: The tokenizer's `model_max_length`; NULL if it has none.
-- adds_bos: Whether `encode` puts a token such as BOS or [CLS] before a text.
-- adds_eos: Whether it puts one after.
-- stop_ids: Where `generate()` stops, or llama.cpp for a GGUF; else the tokenizer's EOS.
-- harmful_duplicates: How many of the duplicate groups are not the twins of byte fallback.
-- dropped_bytes: How many of the missing bytes vanish from valid text without a trace.
-- lost_characters: How many rows it has in `missing_characters`; NULL if the files are not enough to encode.
CREATE VIEW models AS
SELECT m.model, m.source, m.revision, m.format, m.algorithm, m.vocab_size, m.embedding_rows, m.exact_bytes,
    m.vocab_hash, m.base_model, m.inherited, m.downloads, m.duplicate_groups, m.missing_bytes,
    c.errors, c.warnings, c.notes, m.tokenizer_hash, m.modified_at, m.ingested_at,
    c.rules_version < RULES_VERSION AS is_stale, nullif(regexp_extract(m.origin, '^hub:(.+)/', 1), '') AS author,
    coalesce(s.license, w.license) AS license, s.access, coalesce(o.status, 'current') AS status,
    h.tokenizer_class, h.model_type, h.max_length, h.adds_bos, h.adds_eos, h.stop_ids,
    len([kind FOR kind IN h.duplicate_kinds IF kind <> 'byte fallback'])::INTEGER AS harmful_duplicates,
    len([effect FOR effect IN h.byte_effects IF effect = 'dropped'])::INTEGER AS dropped_bytes,
    len(h.lost_characters)::INTEGER AS lost_characters
FROM _latest m LEFT JOIN _stored_checks c USING (bundle_hash)
LEFT JOIN _stored_handlings h USING (bundle_hash)
LEFT JOIN _stored_sightings s ON m.origin = 'hub:' || s.repo
LEFT JOIN (SELECT origin, license FROM _wheel_models) w USING (origin)
LEFT JOIN _outdated o USING (model)
