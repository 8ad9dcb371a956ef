"""SentencePiece's precompiled character maps."""

import hashlib

import pyarrow as pa

from vocabdb_ingest.model.digests import KEY_LENGTH
from vocabdb_ingest.model.pipeline import Component


def precompiled_stage(blob: bytes, charsmaps: dict[str, bytes]) -> Component:
    """The stage that stands for a map, which is kept apart in `charsmaps` because it is large and shared."""
    key = hashlib.sha256(blob).hexdigest()[:KEY_LENGTH]
    charsmaps[key] = blob
    return {"type": "Precompiled", "charsmap": key}


def decompile(blob: bytes) -> pa.Table:
    """The map's `source` and `target` pairs; none if SentencePiece rejects it."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec

    spec = NormalizerSpec(precompiled_charsmap=blob).SerializeToString()
    try:
        pairs = sentencepiece.SentencePieceNormalizer(normalizer_spec=spec).decompile() if blob else []
    except (RuntimeError, ValueError, OSError):
        pairs = []
    sources, targets = zip(*pairs, strict=True) if pairs else ((), ())
    return pa.table({"source": pa.array(sources, pa.string()), "target": pa.array(targets, pa.string())})
