"""Writing a tokenizer as a tiktoken rank file."""

import base64

from vocabdb.edits.writers import InexpressibleError
from vocabdb.edits.writers.sentencepiece import described
from vocabdb.encode.engines.splitting import patterns_of
from vocabdb_ingest import NEVER_IN_UTF_8, Tokenizer


def require_plain_bytes(tokenizer: Tokenizer, format: str) -> None:
    """Raise unless the tokenizer is a byte-level BPE with no normalizer and no leading space."""
    scheme = tokenizer.scheme
    if tokenizer.algorithm != "BPE" or not (scheme.byte_level or scheme.raw) or not scheme.is_exact:
        raise InexpressibleError(f"{format} cannot express {described(tokenizer)}.")
    for stage in tokenizer.pipeline.section("normalizer"):
        raise InexpressibleError(f"{format} cannot express the normalizer {stage.type}.")
    if any(stage.config.get("add_prefix_space") for stage in tokenizer.pipeline.find("ByteLevel", "pre_tokenizer")):
        raise InexpressibleError(f"{format} cannot put a space before the text of a byte-level model.")


def ranks_and_pattern(tokenizer: Tokenizer) -> tuple[bytes, str]:
    require_plain_bytes(tokenizer, "A rank file")
    patterns = patterns_of(tokenizer)
    if len(patterns) > 1:
        raise InexpressibleError(f"tiktoken splits text by one pattern, and this tokenizer by {len(patterns)}.")
    table = tokenizer.vocabulary.table
    held = set(tokenizer.tokens["bytes"].to_pylist())
    if any(bytes([byte]) not in held for byte in range(256) if byte not in NEVER_IN_UTF_8):
        raise InexpressibleError("tiktoken needs a token for each byte, and this vocabulary lacks some.")
    hidden = set(tokenizer.hidden_ids)
    rows = zip(table["bytes"].to_pylist(), table["id"].to_pylist(), strict=True)
    lines = (b"%s %d\n" % (base64.b64encode(value) or b"=", rank) for value, rank in rows if rank not in hidden)
    return b"".join(lines), next(iter(patterns), r"[\s\S]+")
