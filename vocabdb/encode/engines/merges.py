"""Operations on BPE merge lists: convert them to ids, restrict them to some tokens, or find the broken ones."""

from dataclasses import dataclass
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import Tokenizer, one_array

BY_ID, BY_SCORE, PLAIN_BY_SCORE = "id", "score", "plain"
_ONE_MERGE_EACH = 0.99  # a trainer's merges make at least this many tokens each
_LONGEST_SPLIT = 64


@dataclass(frozen=True)
class BrokenMerge:
    rank: int
    left: str
    right: str | None
    missing: str | None  # the part or result that is no token; None if the merge is malformed


@dataclass(frozen=True)
class LostMerge:
    """A `token` that no merge makes, how many merges need it, and its two `parts` if it splits in only one way."""

    token: str
    id: int
    needed_by: int
    parts: tuple[str, str] | None


def broken_merges(tokenizer: Tokenizer) -> list[BrokenMerge]:
    if tokenizer.merges is None:
        return []
    is_known = merge_ids(tokenizer) >= 0
    broken = []
    ranks = np.flatnonzero(~is_known.all(axis=0))
    rows = tokenizer.merges.table.take(ranks)
    for rank, *parts in zip(ranks.tolist(), *(each.to_pylist() for each in parts_of(tokenizer, rows)), strict=True):
        left, right, _ = parts
        broken.append(BrokenMerge(rank, left, right, None if right is None else parts[is_known[:, rank].argmin()]))
    return broken


def require_whole_merges(tokenizer: Tokenizer) -> None:
    """Raise if a merge names a token that the vocabulary lacks. The library would panic, and print a backtrace."""
    if broken := broken_merges(tokenizer):
        raise CannotEncodeError(f"merge {broken[0].rank} is broken, so the tokenizers library refuses it")


def parts_of(tokenizer: Tokenizer, merges: pa.Table) -> list[pa.Array]:
    """Return three arrays for the BPE `merges`: their left tokens, their right tokens and the tokens that they make."""
    left, right = one_array(merges["left_token"]), one_array(merges["right_token"])
    prefix = tokenizer.scheme.continuing_prefix
    tail = pc.utf8_slice_codeunits(right, len(prefix)) if prefix else right
    return [left, right, pc.binary_join_element_wise(left, tail, "")]


def _merges_key(tokenizer: Tokenizer) -> object:
    own = tuple((token.id, token.token) for token in tokenizer.layer if token.in_model)
    return *(part.key for part in tokenizer.parts), own, tokenizer.shadowed, tokenizer.scheme.continuing_prefix


@cached(LRUCache(4), _merges_key, Lock())
def merge_ids(tokenizer: Tokenizer) -> NDArray[np.int32]:
    """Return the ids of each BPE merge's left token, right token and result, as three rows; -1 where there is none."""
    assert tokenizer.merges is not None
    entries = tokenizer.model_entries
    lost = tokenizer.shadowed
    names = pa.concat_arrays([entries["token"].combine_chunks(), pa.array([each.token for each in lost], pa.string())])
    ids = np.concatenate([entries["id"].to_numpy(), np.array([*(each.id for each in lost), -1], np.int32)])
    positions = pc.index_in(pa.chunked_array(parts_of(tokenizer, tokenizer.merges.table)), names).fill_null(-1)
    found: NDArray[np.int32] = ids[positions.to_numpy()]
    return found.reshape(3, len(tokenizer.merges.table))


def lost_merges(tokenizer: Tokenizer) -> list[LostMerge]:
    """Return the tokens that no merge makes, though other merges need them as a part, by rising id.

    A trainer writes one merge for each token. A converter lists every split of each token, so there a token that does
    not split into two others has no merge to lose.
    """
    if tokenizer.merges is None or tokenizer.algorithm != "BPE":
        return []
    left, right, result = merge_ids(tokenizer)
    parts = np.concatenate([left, right])
    unmade, counts = np.unique(parts[~np.isin(parts, result)], return_counts=True)
    needed_by = dict(zip(unmade.tolist(), counts.tolist(), strict=True))
    options = tokenizer.pipeline.model.config
    longer = {}
    for token_id, row in sorted(tokenizer.rows_at(needed_by).items()):
        letters = row["token"].removeprefix(str(options.get("continuing_subword_prefix") or ""))
        if len(letters.removesuffix(str(options.get("end_of_word_suffix") or ""))) > 1 and row["kind"] == "normal":
            longer[token_id] = row["token"]
    if not longer:
        return []
    is_trained = len(np.unique(result)) >= _ONE_MERGE_EACH * len(result)
    splits = _splits_of(list(longer.values()), tokenizer)
    return [
        LostMerge(token, token_id, needed_by[token_id], splits[token][0] if len(splits[token]) == 1 else None)
        for token_id, token in longer.items()
        if is_trained or splits[token]
    ]


def unmade_tokens(tokenizer: Tokenizer, least_share: float) -> list[str]:
    """Return the tokens that two others would merge into, though no merge does, if they are `least_share` of all.

    Under `ignore_merges` a whole word needs no merge, so there are none.
    """
    if tokenizer.merges is None or tokenizer.pipeline.model.config.get("ignore_merges"):
        return []
    entries = tokenizer.model_entries
    is_unmade = ~np.isin(entries["id"].to_numpy(), merge_ids(tokenizer)[2])
    unmade = entries.filter(pc.and_(pa.array(is_unmade), pc.equal(entries["kind"], "normal")))["token"]
    longer = unmade.filter(pc.greater(pc.utf8_length(unmade), 1))
    if len(longer) < least_share * len(entries):
        return []
    names = [name for name, splits in _splits_of(longer.to_pylist(), tokenizer).items() if splits]
    return names if len(names) >= least_share * len(entries) else []


def _splits_of(tokens: list[str], tokenizer: Tokenizer) -> dict[str, list[tuple[str, str]]]:
    """Return the ways in which each of `tokens` splits into two tokens."""
    cuts = {token: [(token[:i], token[i:]) for i in range(1, min(len(token), _LONGEST_SPLIT))] for token in tokens}
    known = tokenizer.ids_of({part for splits in cuts.values() for split in splits for part in split})
    return {token: [split for split in splits if {*split} <= known.keys()] for token, splits in cuts.items()}


def merges_within(tokenizer: Tokenizer, entries: pa.Table) -> pa.Table:
    """Return the BPE merges whose two tokens and result are all in `entries`, a subset of the vocabulary."""
    assert tokenizer.merges is not None
    (left, right, result) = merge_ids(tokenizer)
    ids = entries["id"].to_numpy()
    ranks = np.flatnonzero(np.isin(result, ids))
    return tokenizer.merges.table.take(ranks[np.isin(left[ranks], ids) & np.isin(right[ranks], ids)])


def implied_merges(entries: pa.Table, order: str) -> pa.Table:
    """Derive BPE merges from a SentencePiece vocabulary as transformers does: every split of a token into two tokens.

    `order` says how to rank them, by id or by score.
    """
    if order == PLAIN_BY_SCORE:
        entries = entries.filter(pc.equal(entries["kind"], "normal"))
    names = entries["token"].combine_chunks()
    pieces, left, right = _cuts(names)
    lengths = pc.utf8_length(names).to_numpy()
    scores = entries["score"].fill_null(0.0).to_numpy()[pieces]
    # The last key decides first.
    keys = {
        BY_ID: (lengths[left], pieces),
        BY_SCORE: (pieces, -lengths[right], -lengths[left], -scores),
        PLAIN_BY_SCORE: (lengths[left], pieces, -scores),
    }
    ranks = np.lexsort(keys[order])
    return pa.table({"left_token": names.take(left[ranks]), "right_token": names.take(right[ranks])})


def _cuts(names: pa.Array) -> tuple[np.ndarray, ...]:
    """Find every way to split a token into two other tokens, as indices into `names`: the wholes, lefts and rights."""
    lengths = pc.utf8_length(names).to_numpy()
    positions = [np.zeros(0, np.intp)]
    heads = [names[:0]]
    tails = [names[:0]]
    for cut in range(1, lengths.max(initial=0)):
        positions.append(np.flatnonzero(lengths > cut))
        longer = names.take(positions[-1])
        heads.append(pc.utf8_slice_codeunits(longer, 0, cut))
        tails.append(pc.utf8_slice_codeunits(longer, cut))
    left, right = pc.index_in(pa.concat_arrays(heads + tails), names).fill_null(-1).to_numpy().reshape(2, -1)
    is_merge = (left >= 0) & (right >= 0)
    return np.concatenate(positions)[is_merge], left[is_merge], right[is_merge]
