"""The `similar` command: shortlist stored vocabularies by their estimated overlap, then compare each id by id."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from vocabdb.compare.results import Match
from vocabdb.compare.verdicts import NO_TOKEN, VERDICTS, IdMap, Reference, count_shared, verdict_of
from vocabdb.store import catalogue
from vocabdb.store.load import StoredModels
from vocabdb.store.reader import Reader
from vocabdb.text import quoted
from vocabdb_ingest import Model, ModelFiles, resemblance

NEAR = 0.5  # the overlap from which an incompatible vocabulary is worth listing
_SHORTLISTED = 0.4  # the estimated overlap; lower than NEAR, since an estimate is off by about 0.04
_CONTAINED = 0.7  # the estimated share of the smaller vocabulary that the larger has, as when it extends it
_REJECTIONS_SHOWN = 5
MAX_SIZE_DIFFERENCE = 128
FIRST_COMPARED_ID = 5
_SETTINGS = ("its kind of vocabulary", "its add_bos", "its add_eos", "its BOS id", "its EOS id")


def shortlist(reader: Reader, model: Model) -> list[str]:
    """Return the `bytes_hash` of each stored vocabulary that is estimated to resemble `model`'s, the closest first."""
    own = model.tokenizer.vocabulary.summary
    rank_by_key = {}
    for row in catalogue.vocabularies_touching(reader, own.sketch):
        overlap = resemblance(own.sketch, row["sketch"])
        contained = overlap * (own.size + row["size"]) / (1 + overlap) / min(own.size, row["size"])
        if overlap >= _SHORTLISTED or contained >= _CONTAINED:
            is_identical = row["bytes_hash"] == own.bytes_hash
            rank_by_key[row["bytes_hash"]] = (is_identical, round(min(contained, 1), 1), overlap)
    return sorted(sorted(rank_by_key), key=rank_by_key.__getitem__, reverse=True)


def find_similar(
    reader: Reader, stored_models: StoredModels, model: Model, vocabularies: list[str], draft: bool
) -> list[Match]:
    """Return the stored models that resemble `model`, from the shortlist `vocabularies`, best vocabulary first.

    Models with the same vocabulary are listed together. With `draft`, each match also says why llama.cpp would reject
    it as a draft model for speculative decoding, if it would.
    """
    reference = Reference(model.tokenizer.used_tokens)
    files_of = cache(stored_models.model_files)

    def rule(row: dict[str, Any], ids: IdMap) -> str | None:
        return rejection(model.model_files, reference.own, files_of(row["bundle_hash"]), ids) if draft else None

    itself = model.stored["model"] if model.stored and model.stored["is_latest"] else ""
    members: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in catalogue.models_with_vocabularies(reader, vocabularies, but=itself):
        members[row["vocabulary"]].append(row)
    groups = [sorted(_matches(reader, reference, rows, rule), key=_rank) for rows in members.values()]
    best_first = sorted(filter(None, groups), key=lambda group: _rank(group[0]))
    return [match for group in best_first for match in group]


def pair_match(model: Model, other: Model, draft: bool) -> Match:
    reference = Reference(model.tokenizer.used_tokens)
    tokenizer = other.tokenizer
    ids = reference.map_of(tokenizer.used_tokens)
    shared = count_shared(reference.own, ids)
    sizes = [int((side.codes != NO_TOKEN).sum()) for side in (reference.own, ids)]
    return Match(
        other.name,
        verdict_of(reference.own, ids),
        round(shared / (sum(sizes) - shared), 4),
        shared,
        sizes[1],
        tokenizer.vocabulary.summary.bytes_hash,
        tokenizer.vocabulary.key,
        other.stored["downloads"] if other.stored else None,
        rejection(model.model_files, reference.own, other.model_files, ids) if draft else None,
    )


def _rank(match: Match) -> tuple[int, float, int, str]:
    return [*map(str, VERDICTS)].index(match.verdict), -match.overlap, -(match.downloads or 0), match.model


def _matches(
    reader: Reader,
    reference: Reference,
    rows: list[dict[str, Any]],
    rule: Callable[[dict[str, Any], IdMap], str | None],
) -> Iterator[Match]:
    by_tokenizer: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        by_tokenizer[row["tokenizer_hash"]].append(row)
    own_size = int((reference.own.codes >= 0).sum())
    for key, ids in _id_maps(reader, reference, rows[0]["vocab_hash"], list(by_tokenizer)):
        verdict = verdict_of(reference.own, ids)
        shared = count_shared(reference.own, ids)
        for row in by_tokenizer[key]:
            overlap = shared / (own_size + row["vocab_size"] - shared)
            if verdict != "incompatible" or overlap >= NEAR:
                facts = {name: row[name] for name in ("vocab_size", "vocabulary", "vocab_hash", "downloads")}
                yield Match(row["model"], verdict, round(overlap, 4), shared, **facts, rejected=rule(row, ids))


def _id_maps(reader: Reader, reference: Reference, vocabulary: str, keys: list[str]) -> Iterator[tuple[str, IdMap]]:
    """Yield (key, vocabulary coded against `reference`) for each stored tokenizer in `keys`.

    The tokenizers share the ordinary tokens `vocabulary`, which are read and coded once; each one's special and added
    tokens are then laid over them.
    """
    base = reference.map_of(catalogue.base_tokens(reader, vocabulary))
    layers = catalogue.layer_tokens(reader, keys)
    ids = layers["id"].to_numpy()
    codes = reference.codes_of(layers["bytes"])
    bounds = np.searchsorted(layers["owner"].to_numpy(), np.arange(len(keys) + 1))
    for key, start, end in zip(keys, bounds, bounds[1:], strict=False):
        yield key, base.with_tokens(ids[start:end], codes[start:end], is_ordinary=False)


def nearest_models(
    reader: Reader, stored: StoredModels, model: Model, draft: bool, limit: int | None, notify: Callable[[str], None]
) -> list[Match]:
    """Compare `model` with the `limit` nearest vocabularies. Notices tell of the cut, and of any that cannot draft."""
    vocabularies = shortlist(reader, model)
    if limit and len(vocabularies) > limit:
        notify(f"cut to the nearest {limit} of {len(vocabularies):,} vocabularies; --limit 0 compares all")
    found = find_similar(reader, stored, model, vocabularies[: limit or None], draft)
    for match in [match for match in found if match.rejected][:_REJECTIONS_SHOWN]:
        notify(f"{match.model} is near, and cannot draft for it: {match.rejected}")
    return [match for match in found if not match.rejected]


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
    tokenizer = model_files.tokenizer
    scheme = model_files.tokenizer.scheme
    is_sentencepiece_bpe = tokenizer.algorithm == "BPE" and not (scheme.byte_level or scheme.raw)
    kind = "SPM" if is_sentencepiece_bpe and scheme.space else tokenizer.algorithm
    is_stated = tokenizer.states_bos_and_eos
    adds = [bool(side) if is_stated else None for side in tokenizer.pipeline.bos_and_eos()]
    return kind, *adds, *(claim.id if (claim := model_files.role(role)) else None for role in ("bos", "eos"))
