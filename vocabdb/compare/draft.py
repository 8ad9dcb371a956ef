"""llama.cpp's test of whether a draft model's vocabulary suits a target model for speculative decoding."""

import numpy as np

from vocabdb.compare.verdicts import IdMap
from vocabdb.text import quoted
from vocabdb_ingest import ModelFiles

MAX_SIZE_DIFFERENCE = 128
FIRST_COMPARED_ID = 5
_SETTINGS = ("its kind of vocabulary", "its add_bos", "its add_eos", "its BOS id", "its EOS id")


def rejection(target: ModelFiles, own: IdMap, draft: ModelFiles, other: IdMap) -> str | None:
    """Return why llama.cpp would refuse `draft` as a speculative-decoding draft for `target`, or None if it accepts.

    `own` and `other` are the vocabularies of `target` and `draft`.
    """
    sizes = [len(own.codes), len(other.codes)]
    if target.embedding_rows and draft.embedding_rows:  # a converter pads the vocabulary up to the rows
        sizes = [max(sizes[0], target.embedding_rows), max(sizes[1], draft.embedding_rows)]
    if abs(sizes[0] - sizes[1]) > MAX_SIZE_DIFFERENCE:
        return f"it has {sizes[1]:,} ids against {sizes[0]:,}, and the sizes may differ by only {MAX_SIZE_DIFFERENCE}"
    first, second = (side.padded(min(sizes)).codes[FIRST_COMPARED_ID : min(sizes)] for side in (own, other))
    for token_id in (np.flatnonzero(first != second)[:1] + FIRST_COMPARED_ID).tolist():
        names = [quoted(side.tokenizer.name_at(token_id) or "") for side in (draft, target) if side.tokenizer]
        return f"its id {token_id} is {names[0]}, not {names[1]}"
    for what, wanted, found in zip(_SETTINGS, _settings(target), _settings(draft), strict=True):
        if None not in (wanted, found) and wanted != found:
            return f"{what} is {found}, not {wanted}"
    return None


def _settings(model_files: ModelFiles) -> tuple[object, ...]:
    """Return (vocabulary type, adds BOS, adds EOS, BOS id, EOS id) of a model; an item is None if no file states it."""
    assert model_files.tokenizer is not None
    tokenizer, scheme = model_files.tokenizer, model_files.tokenizer.scheme
    is_sentencepiece_bpe = tokenizer.algorithm == "BPE" and not (scheme.byte_level or scheme.raw)
    kind = "SPM" if is_sentencepiece_bpe and scheme.space else tokenizer.algorithm
    is_stated = tokenizer.format == "tokenizer.json" or tokenizer.pipeline.section("post_processor")
    adds = [bool(side) if is_stated else None for side in tokenizer.pipeline.bos_and_eos()]
    return kind, *adds, *(claim.id if (claim := model_files.role(role)) else None for role in ("bos", "eos"))
