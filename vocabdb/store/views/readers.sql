-- Which libraries find the files and fields that they need in each model. Whether their ids agree is for `findings`.
-- A model has rows for the readers that apply to it, and none until `vocabdb recheck` has run on an older store.
-- reader: `transformers 4` and `5`; `transformers 4 with use_fast=False`; `tokenizers 0.13`, `0.15`, `0.19`, `0.20` and `1`, on which the Rust servers build; `transformers.js 2` and `4`; `sentencepiece`; `tiktoken`; `llama.cpp's converter`; and for a GGUF `llama.cpp`.
-- status: reads, fails or unknown. It also fails if it silently ignores a field that sets the ids.
-- reason: What it lacks or cannot read, or why that is not known.
CREATE VIEW readers AS
SELECT model, unnest(readers, recursive := true) FROM _latest JOIN _stored_handlings USING (bundle_hash)
