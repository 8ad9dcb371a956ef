"""`similar`: sketches shortlist the base vocabularies, and every match is then compared id by id."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from vocabdb.compare.draft import DraftRule
from vocabdb.compare.results import Match
from vocabdb.compare.verdicts import VERDICTS, IdMap, Reference, compare_ids, count_shared
from vocabdb.store.load import Loader
from vocabdb.store.reader import Reader
from vocabdb.targets import Model
from vocabdb_ingest.model.sketch import resemblance

NEAR = 0.5  # the overlap from which an incompatible vocabulary is worth listing
_SHORTLISTED = 0.4  # the estimated overlap; lower than NEAR, since an estimate is off by about 0.04
_CONTAINED = 0.7  # the estimated share of the smaller vocabulary that the larger has, as when it extends it
_CANDIDATES = """SELECT bytes_hash, size, sketch FROM _stored_vocabularies
WHERE list_has_any(sketch, ?::UINTEGER[]) AND vocab_hash IN (SELECT vocab_hash FROM _latest)"""
_MEMBERS = """SELECT model, bytes_hash AS vocabulary, vocab_hash, tokenizer_hash, bundle_hash, vocab_size,
    embedding_rows, downloads
FROM _latest JOIN _stored_vocabularies USING (vocab_hash) WHERE list_contains(?, bytes_hash) AND model <> ?"""


def shortlist(reader: Reader, model: Model) -> list[str]:
    """The `bytes_hash` of each vocabulary that may be near, the nearest first."""
    own = model.tokenizer.vocabulary.summary
    rank_by_key = {}
    for row in reader.dicts(_CANDIDATES, [list(own.sketch)]):
        overlap = resemblance(own.sketch, row["sketch"])
        contained = overlap * (own.size + row["size"]) / (1 + overlap) / min(own.size, row["size"])
        if overlap >= _SHORTLISTED or contained >= _CONTAINED:
            is_identical = row["bytes_hash"] == own.bytes_hash
            rank_by_key[row["bytes_hash"]] = (is_identical, round(min(contained, 1), 1), overlap)
    return sorted(sorted(rank_by_key), key=rank_by_key.__getitem__, reverse=True)


def find_similar(reader: Reader, loader: Loader, model: Model, vocabularies: list[str], draft: bool) -> list[Match]:
    """Grouped by vocabulary, the best group first."""
    reference = Reference(model.tokenizer.used_tokens)
    rule = DraftRule(model, reference.own, loader) if draft else None
    itself = model.stored["model"] if model.stored and model.stored["is_latest"] else ""
    members: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in reader.dicts(_MEMBERS, [vocabularies, itself]):
        members[row["vocabulary"]].append(row)
    groups = [sorted(_matches(reader, reference, rows, rule), key=_rank) for rows in members.values()]
    best_first = sorted(filter(None, groups), key=lambda group: _rank(group[0]))
    return [match for group in best_first for match in group]


def _rank(match: Match) -> tuple[int, float, int, str]:
    return [*map(str, VERDICTS)].index(match.verdict), -match.overlap, -(match.downloads or 0), match.model


def _matches(
    reader: Reader, reference: Reference, rows: list[dict[str, Any]], rule: DraftRule | None
) -> Iterator[Match]:
    by_tokenizer: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        by_tokenizer[row["tokenizer_hash"]].append(row)
    own_size = int((reference.own.codes >= 0).sum())
    for key, ids in _id_maps(reader, reference, rows[0]["vocab_hash"], list(by_tokenizer)):
        verdict, shared = compare_ids(reference.own, ids).verdict, count_shared(reference.own, ids)
        for row in by_tokenizer[key]:
            overlap = shared / (own_size + row["vocab_size"] - shared)
            if rule.accepts(row, ids) if rule else verdict != "incompatible" or overlap >= NEAR:
                facts = {name: row[name] for name in ("vocab_size", "vocabulary", "vocab_hash", "downloads")}
                yield Match(row["model"], verdict, round(overlap, 4), shared, **facts)


def _id_maps(reader: Reader, reference: Reference, vocabulary: str, keys: list[str]) -> Iterator[tuple[str, IdMap]]:
    """The base is read and coded once, and each tokenizer's layer is laid over it."""
    base = reference.map_of(
        reader.arrow("SELECT id, bytes, kind FROM _vocab_tokens WHERE vocab_hash = ?", [vocabulary])
    )
    layers: pa.Table = reader.arrow(
        """SELECT list_position($keys, tokenizer_hash) - 1 AS owner, id, bytes FROM _stored_layers
        WHERE tokenizer_hash IN $keys AND NOT is_filler ORDER BY owner""",
        {"keys": keys},
    )
    ids, codes = layers["id"].to_numpy(), reference.codes_of(layers["bytes"])
    bounds = np.searchsorted(layers["owner"].to_numpy(), np.arange(len(keys) + 1))
    for key, start, end in zip(keys, bounds, bounds[1:], strict=False):
        yield key, base.with_tokens(ids[start:end], codes[start:end], is_ordinary=False)
