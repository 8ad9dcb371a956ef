"""`cost` on large texts, and `weights` on a large embedding."""

import json
import sys
from functools import partial

import numpy as np
import sentencepiece

from tests.benchmarks.measuring import VOCABDB, Figure, best_of, ratio, run, run_with_peak

BATCH_SCRIPT = """
import sys, tokenizers
library = tokenizers.Tokenizer.from_file(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as stream:
    while lines := stream.readlines(4 << 20):
        sum(map(len, library.encode_batch_fast(lines, add_special_tokens=False)))
"""
ROWS, WIDTH = 256_000, 4096


def _text_of(size, corpus, path):
    text = b"".join(file.read_bytes() for file in sorted((corpus.parent / "texts").iterdir()))
    with path.open("wb") as stream:
        stream.writelines([text] * -(-size // len(text)))
    return path


def _write_checkpoint(path, names):
    """Rows of few directions, which pass for trained. Tokens that differ only in case or a space share theirs."""
    entry = {"dtype": "F16", "shape": [ROWS, WIDTH], "data_offsets": [0, ROWS * WIDTH * 2]}
    header, chance = json.dumps({"embed_tokens.weight": entry}).encode(), np.random.default_rng(0)
    directions = chance.standard_normal((64, WIDTH), np.float32)
    with path.open("wb") as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        for first in range(0, ROWS, 4000):
            meanings = [
                np.random.default_rng([*name]).standard_normal(64, np.float32) for name in names[first : first + 4000]
            ]
            stream.write((np.array(meanings) @ directions).astype(np.float16).tobytes())
    return path


def figures(scratch, corpus):
    vocabdb, text = (VOCABDB, "--db", scratch / "db"), _text_of(100_000_000, corpus, scratch / "text")
    model = corpus / "olmo-dolma2" / "tokenizer.json"
    ours, theirs = (*vocabdb, "cost", text, "--model", model), (sys.executable, "-c", BATCH_SCRIPT, model, text)
    times = best_of(2, partial(run, *ours), partial(run, *theirs))
    yield ratio("`cost` on 100 MB against the batch encoder of tokenizers", *times, at_most=1.3)
    seconds, peak = run_with_peak(
        *vocabdb, "cost", _text_of(1_000_000_000, corpus, text), "--model", corpus / "tiktoken-cl100k"
    )
    yield Figure("Peak memory of `cost` on 1 GB", peak, f"{seconds:.0f} s with cl100k", at_most=1000, unit=" MB")
    text.unlink()
    pieces = sentencepiece.SentencePieceProcessor(str(corpus / "gemma" / "tokenizer.model"))
    checkpoint = _write_checkpoint(
        scratch / "weights", [pieces.id_to_piece(i).lstrip("▁").lower().encode() for i in range(ROWS)]
    )
    seconds, peak = run_with_peak(
        *vocabdb, "weights", corpus / "gemma", "--weights", checkpoint, "-o", scratch / "out.json"
    )
    assert json.loads((scratch / "out.json").read_bytes())["is_scanned"]
    yield Figure("Peak memory of `weights` at 256,000 x 4,096", peak, f"{seconds:.0f} s", at_most=1000, unit=" MB")
    checkpoint.unlink()
