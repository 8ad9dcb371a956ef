"""The models that a run stored for the first time, sorted into new vocabularies, extensions and copies."""

from dataclasses import dataclass, field
from itertools import groupby, islice

from vocabdb.compare.verdicts import Reference, verdict_of
from vocabdb.store import catalogue, runs
from vocabdb.store.reader import Reader
from vocabdb.store.runs import Row
from vocabdb.targets import Resolver
from vocabdb_ingest import Model, resemblance

_NEAR = 0.1  # the estimated overlap from which a vocabulary is a relative
_CONTAINED = 0.8  # the estimated share of a vocabulary that another must have before the two are compared id by id
_BASES_TRIED = 20
_TOKENS_KEPT = 5


@dataclass
class Newcomers:
    """What is new in one run. Each new model has a row in `models`; the other lists sum those up."""

    models: list[Row] = field(default_factory=list)  # model, downloads, kind, base
    vocabularies: list[Row] = field(default_factory=list)  # model, size, nearest, overlap
    extensions: list[Row] = field(default_factory=list)  # model, base, added, lost, tokens

    @property
    def copies(self) -> list[Row]:
        """The number of new models that have just the tokens of a `base`, for each base, with an `example`."""
        copies = sorted((row for row in self.models if row["kind"] == "copy"), key=lambda row: row["base"])
        groups = [[*rows] for _, rows in groupby(copies, lambda row: row["base"])]
        return [
            {"base": rows[0]["base"], "copies": len(rows), "example": rows[0]["model"]}
            for rows in sorted(groups, key=len, reverse=True)
        ]


def newcomers_of(reader: Reader, resolver: Resolver, run: int) -> Newcomers:
    found = Newcomers()
    for _, members in groupby(runs.token_sets(reader, run), lambda row: row["bytes_hash"]):
        family = [*members]
        for position, token_set in enumerate(family):
            if token_set["is_known"]:
                kind = "copy"
                base = token_set["model"]
            elif position:
                kind = "extension"
                base = _add_extension(found, reader, token_set, family[: min(position, _BASES_TRIED)])
            else:
                kind, base = _add_vocabulary(found, resolver, token_set, _relatives(reader, token_set, run))
            for model in token_set["new_models"]:
                is_first = model["model"] == token_set["model"]
                found.models.append(model | ({"kind": kind, "base": base} if is_first else _copy_of(token_set)))
    found.models.sort(key=lambda row: (-(row["downloads"] or 0), row["model"]))
    ranks = {row["model"]: rank for rank, row in enumerate(found.models)}
    for rows in (found.vocabularies, found.extensions):
        rows[:] = sorted((row for row in rows if row["model"] in ranks), key=lambda row: ranks[row["model"]])
    return found


def _copy_of(token_set: Row) -> Row:
    return {"kind": "copy", "base": token_set["model"]}


def _add_extension(found: Newcomers, reader: Reader, own: Row, others: list[Row]) -> str:
    """Record what `own` adds to the nearest of `others`, which have the same ordinary tokens, and name that one."""
    layers: list[set[tuple[int, bytes]]] = [set() for _ in range(len(others) + 1)]
    for token in catalogue.layer_tokens(reader, [each["tokenizer_hash"] for each in (own, *others)]).to_pylist():
        layers[token["owner"]].add((token["id"], token["bytes"]))
    base, layer = min(zip(others, layers[1:], strict=True), key=lambda pair: len(layers[0] ^ pair[1]))
    added = [value for _, value in sorted(layers[0] - layer)]
    found.extensions.append(_extension(own, base, added, len(layer - layers[0])))
    return str(base["model"])


def _extension(own: Row, base: Row, added: list[bytes], lost: int) -> Row:
    tokens = [
        *islice((text for value in added if "\ufffd" not in (text := value.decode(errors="replace"))), _TOKENS_KEPT)
    ]
    return {"model": own["model"], "base": base["model"], "added": len(added), "lost": lost, "tokens": tokens}


def _relatives(reader: Reader, own: Row, run: int) -> list[Row]:
    """Return the vocabularies that resemble `own`, each with its `overlap`, the nearest first."""
    others = [
        row for row in runs.vocabularies_near(reader, own["sketch"], run) if row["bytes_hash"] != own["bytes_hash"]
    ]
    relatives = [row | {"overlap": resemblance(own["sketch"], row["sketch"])} for row in others]
    return sorted(
        (row for row in relatives if row["overlap"] >= _NEAR), key=lambda row: (-row["overlap"], row["model"])
    )


def _add_vocabulary(found: Newcomers, resolver: Resolver, own: Row, relatives: list[Row]) -> tuple[str, str | None]:
    """Record a family's first model as an extension of one of `relatives`, or as new. Return its kind and its base."""
    for base in [row for row in relatives if row["size"] < own["size"]][:3]:
        shared = base["overlap"] * (own["size"] + base["size"]) / (1 + base["overlap"])
        if shared >= _CONTAINED * base["size"]:
            added = _added_to(*(resolver.model_at(side["stored"], side["model"]) for side in (base, own)))
            if added is not None:
                found.extensions.append(_extension(own, base, *added))
                return "extension", base["model"]
    nearest = relatives[0]["model"] if relatives else None
    overlap = round(relatives[0]["overlap"], 2) if relatives else None
    found.vocabularies.append(
        {"model": own["model"], "size": own["vocab_size"], "nearest": nearest, "overlap": overlap}
    )
    return "vocabulary", nearest


def _added_to(base: Model, own: Model) -> tuple[list[bytes], int] | None:
    """Return the tokens that `own` adds to `base` and the number that it loses, or None if ordinary ids clash."""
    tokens = own.tokenizer.used_tokens
    reference = Reference(base.tokenizer.used_tokens)
    ids = reference.map_of(tokens)
    if verdict_of(reference.own, ids) == "incompatible":
        return None
    before = reference.own.padded(len(ids.codes)).codes[tokens["id"].to_numpy()]
    added = tokens["bytes"].filter(before != reference.codes_of(tokens["bytes"])).to_pylist()
    return added, len(base.tokenizer.used_tokens) + len(added) - len(tokens)
