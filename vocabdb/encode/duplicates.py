"""Why several ids of a tokenizer have the same bytes."""

from vocabdb_ingest import ORDINARY_KINDS, Tokenizer

BYTE_FALLBACK = "byte fallback"  # the one kind that is expected


def duplicate_kinds(tokenizer: Tokenizer) -> list[str]:
    """Return the kind of each group in `tokenizer.duplicates`, as the view `duplicates` describes them."""
    rows = tokenizer.rows_at({token_id for group in tokenizer.duplicates for token_id in group.ids})
    kinds = []
    for group in tokenizer.duplicates:
        tokens = [rows[token_id] for token_id in group.ids]
        if len(tokens) == 2 and sorted(token["kind"] == "byte" for token in tokens) == [False, True]:
            kinds.append(BYTE_FALLBACK)
        elif len({token["token"] for token in tokens}) < len(tokens):
            kinds.append("repeated token")
        elif any(token["kind"] not in ORDINARY_KINDS for token in tokens):
            kinds.append("added token")
        else:
            kinds.append("other spelling")
    return kinds
