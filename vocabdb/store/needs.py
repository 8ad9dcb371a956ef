"""SQL that finds the files, tokenizers, vocabularies, merges and templates that stored models still refer to."""

_BUNDLES = "SELECT * FROM _stored_bundles SEMI JOIN _stored_revisions USING (bundle_hash)"
_FILES = f"SELECT unnest(files, recursive := true) FROM ({_BUNDLES})"
_READINGS = f"SELECT * FROM _stored_readings WHERE content_key IN (SELECT content_key FROM ({_FILES}))"
_TOKENIZERS = f"""SELECT * FROM _stored_tokenizers WHERE tokenizer_hash IN (
    SELECT tokenizer_hash FROM ({_BUNDLES}) UNION SELECT tokenizer_hash FROM ({_FILES})
    UNION SELECT tokenizer_hash FROM ({_READINGS}))"""

# For each key column: the tables that it keys, and the query for the keys that some revision needs.
# A query reads only the tables above it. A part is there if the first of its tables has it.
NEEDED = {
    "bundle_hash": (("bundles", "checks", "handlings", "weighings"), "SELECT bundle_hash FROM _stored_revisions"),
    "content_key": (("readings",), f"SELECT content_key FROM ({_FILES})"),
    "tokenizer_hash": (
        ("tokenizers", "layers"),
        f"""SELECT tokenizer_hash FROM ({_BUNDLES}) UNION SELECT tokenizer_hash FROM ({_FILES})
        UNION SELECT tokenizer_hash FROM ({_READINGS})""",
    ),
    "vocab_hash": (("vocabularies", "vocab_tokens", "token_index"), f"SELECT vocab_hash FROM ({_TOKENIZERS})"),
    "merges_hash": (
        ("merges",),
        f"SELECT merges_hash FROM ({_TOKENIZERS}) UNION SELECT merges_hash FROM ({_READINGS})",
    ),
    "charsmap_hash": (
        ("charsmaps", "charsmap_rules"),
        f"""SELECT unnest(charsmap_hashes) FROM ({_TOKENIZERS})
        UNION SELECT derived_hash FROM _stored_handlings SEMI JOIN _stored_revisions USING (bundle_hash)""",
    ),
    "template_hash": (
        ("templates",),
        f"SELECT template_hash FROM (SELECT unnest(templates, recursive := true) FROM ({_BUNDLES}))",
    ),
}
KEY_OF = {table: column for column, (tables, _) in NEEDED.items() for table in tables}
