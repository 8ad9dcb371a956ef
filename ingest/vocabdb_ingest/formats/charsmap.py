"""Character maps: SentencePiece's precompiled ones, and those derived from a normalizer of the tokenizers library."""

import base64
import hashlib
import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_ingest.model.digests import KEY_LENGTH
from vocabdb_ingest.model.pipeline import Component

_NORMALIZER = b'{"type":"Sequence"'
# All of Unicode's characters, but for the two planes of private use.
_CODE_POINTS = ((0, 0xD800), (0xE000, 0x323B0), (0xE0000, 0xE01F0))
_SEPARATOR = "☃"  # no built-in step changes it, or joins it to a neighbour
_LONGEST_TARGET = 64


def precompiled_stage(blob: bytes, charsmaps: dict[str, bytes]) -> Component:
    """Store the charsmap `blob` in `charsmaps` under its hash, and return a Precompiled normalizer that names the hash.

    The blob is kept out of the stage because it is large, and many models share it.
    """
    key = hashlib.sha256(blob).hexdigest()[:KEY_LENGTH]
    charsmaps[key] = blob
    return {"type": "Precompiled", "charsmap": key}


def rules_in(content: bytes) -> pa.Table:
    """Return the `source` and `target` of each rule of a precompiled map, or of a normalizer that is given as JSON."""
    return _derived(content) if content.startswith(_NORMALIZER) else _decompiled(content)


def _derived(content: bytes) -> pa.Table:
    """Run a normalizer on every character, and on the sequences that it may join, and return those that change.

    The result is empty if the library refuses the normalizer.
    """
    import tokenizers

    model = b'{"type":"WordLevel","vocab":{},"unk_token":""}'
    try:
        library = tokenizers.Tokenizer.from_buffer(b'{"model":%b,"normalizer":%b}' % (model, content))
        sources = _sources_for(json.loads(content)["normalizers"])
        targets = _normalized(sources, library.normalizer.normalize_str)
    except BaseException as error:  # a Rust panic is no Exception
        if isinstance(error, KeyboardInterrupt):
            raise
        return _decompiled(b"")
    return pa.table({"source": sources, "target": targets}).filter(pc.not_equal(sources, targets))


def _sources_for(stages: list[Component]) -> pa.Array:
    points = np.concatenate([np.arange(start, end, dtype="<u4") for start, end in _CODE_POINTS])
    text = points.tobytes().decode("utf-32-le").encode()
    starts = np.flatnonzero(np.frombuffer(text + b" ", np.uint8) & 0xC0 != 0x80).astype(np.int32)
    sources = [pa.StringArray.from_buffers(len(points), pa.py_buffer(starts), pa.py_buffer(text))]
    if any(stage["type"] in ("NFC", "NFKC") for stage in stages):
        sources.append(pc.utf8_normalize(sources[0], "NFD"))
    for stage in stages:
        if stage["type"] == "Precompiled":
            sources += _decompiled(base64.b64decode(stage["precompiled_charsmap"]))["source"].chunks
    return pc.unique(pa.concat_arrays(sources))


def _normalized(sources: pa.Array, normalize: Callable[[str], str]) -> pa.Array:
    """Return what `normalize` makes of each of `sources`, in one call unless it changes the separator between them."""
    if normalize(f"{_SEPARATOR}a{_SEPARATOR}").count(_SEPARATOR) == 2:
        is_separator = pc.equal(sources, _SEPARATOR)
        texts = pa.ListArray.from_arrays([0, len(sources)], pc.if_else(is_separator, "", sources))
        joined = normalize(f"{_SEPARATOR}{pc.binary_join(texts, _SEPARATOR)[0].as_py()}{_SEPARATOR}")
        targets = pc.split_pattern(pa.array([joined]), _SEPARATOR).flatten()[1:-1]
        if len(targets) == len(sources):
            return pc.if_else(is_separator, _SEPARATOR, targets)
    return pa.array((normalize(text)[:_LONGEST_TARGET] for text in sources.to_pylist()), pa.string())


def _decompiled(blob: bytes) -> pa.Table:
    """Return a charsmap's rules as a table of `source` and `target` strings, empty if SentencePiece rejects `blob`."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec

    spec = NormalizerSpec(precompiled_charsmap=blob).SerializeToString()
    try:
        pairs = sentencepiece.SentencePieceNormalizer(normalizer_spec=spec).decompile() if blob else []
    except (RuntimeError, ValueError, OSError):
        pairs = []
    sources, targets = zip(*pairs, strict=True) if pairs else ((), ())
    return pa.table({"source": pa.array(sources, pa.string()), "target": pa.array(targets, pa.string())})
