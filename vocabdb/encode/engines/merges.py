"""Merge lists that no file holds as they stand."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_ingest import Tokenizer

BY_ID, BY_SCORE, PLAIN_BY_SCORE = "id", "score", "plain"


def merges_within(tokenizer: Tokenizer, names: pa.ChunkedArray) -> pa.Table:
    """The merges whose parts and result are all among these tokens."""
    assert tokenizer.merges is not None
    merges, known = tokenizer.merges.table, names.combine_chunks()
    for column in ("right_token", "left_token"):
        merges = merges.filter(pc.is_in(merges[column], known))
    prefix = tokenizer.pipeline.model.config.get("continuing_subword_prefix") or ""
    tails = pc.utf8_slice_codeunits(merges["right_token"], len(prefix))
    return merges.filter(pc.is_in(pc.binary_join_element_wise(merges["left_token"], tails, ""), known))


def implied_merges(entries: pa.Table, order: str) -> pa.Table:
    """Every cut of a piece into two pieces, as transformers makes a BPE of SentencePiece's scores."""
    if order == PLAIN_BY_SCORE:
        entries = entries.filter(pc.equal(entries["kind"], "normal"))
    names = entries["token"].combine_chunks()
    pieces, left, right = _cuts(names)
    lengths, scores = pc.utf8_length(names).to_numpy(), entries["score"].fill_null(0.0).to_numpy()[pieces]
    # The last key decides first.
    keys = {
        BY_ID: (lengths[left], pieces),
        BY_SCORE: (pieces, -lengths[right], -lengths[left], -scores),
        PLAIN_BY_SCORE: (lengths[left], pieces, -scores),
    }
    ranks = np.lexsort(keys[order])
    return pa.table({"left_token": names.take(left[ranks]), "right_token": names.take(right[ranks])})


def _cuts(names: pa.Array) -> tuple[np.ndarray, ...]:
    """The positions of a piece and of its two parts."""
    lengths = pc.utf8_length(names).to_numpy()
    positions, heads, tails = [np.zeros(0, np.intp)], [names[:0]], [names[:0]]
    for cut in range(1, lengths.max(initial=0)):
        positions.append(np.flatnonzero(lengths > cut))
        longer = names.take(positions[-1])
        heads.append(pc.utf8_slice_codeunits(longer, 0, cut))
        tails.append(pc.utf8_slice_codeunits(longer, cut))
    left, right = pc.index_in(pa.concat_arrays(heads + tails), names).fill_null(-1).to_numpy().reshape(2, -1)
    is_merge = (left >= 0) & (right >= 0)
    return np.concatenate(positions)[is_merge], left[is_merge], right[is_merge]
