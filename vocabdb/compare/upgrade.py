"""The upgrade table: what changes for each of many models from one loader to another, and what cures it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vocabdb.behaviour.compare import ASPECTS, Aspect, Comparison, Witness, compare, in_words
from vocabdb.behaviour.examples import contrast
from vocabdb.loaders.protocol import Loader, Outcome, Refused
from vocabdb.targets import Resolver, on_disk
from vocabdb_ingest import TOKENIZER_CONFIG, Model

# Given a model and two loaders, it returns the fix for each aspect that a rule of `check` knows the cause of.
Cures = Callable[[Model, Sequence[Loader]], dict[Aspect, str]]


@dataclass(frozen=True)
class Upgrade:
    """What changes for one model from an old loader to a new one.

    `changes` are the aspects that differ, and `unknown` those that were not compared, each with its reason in
    `why_unknown`. `affected` is the share of everyday passages that get other ids. `example` and `cure` are for the
    first change, and `witnesses` has them all.
    """

    model: str
    affected: float | None
    changes: list[Aspect]
    unknown: list[Aspect]
    example: str
    cure: str
    witnesses: list[Witness]
    why_unknown: dict[Aspect, str]


def upgrade_of(
    model: Model, loaders: Sequence[Loader], passages: Sequence[str] | None, resolver: Resolver, cures: Cures
) -> Upgrade:
    if model.model_files.tokenizer is None:
        unknown = dict.fromkeys(ASPECTS, str(model.unreadable()))
        return Upgrade(model.name, None, [], [*unknown], "", "", [], unknown)
    with on_disk(model, loaders, resolver) as placed:
        old, new = (loader.load(placed) for loader in loaders)
        found = compare(old, new, passages=passages)
        witnesses = found.witnesses
        example = _example(found, old, new, model) if witnesses else ""
        cure = ""
        if witnesses and not isinstance(old, Refused):
            cure = _setting(witnesses[0]) or cures(placed, loaders).get(witnesses[0].aspect, "")
    return Upgrade(model.name, found.affected, found.changes, [*found.unknown], example, cure, witnesses, found.unknown)


def _example(found: Comparison, old: Outcome, new: Outcome, model: Model) -> str:
    first = found.witnesses[0]
    if first.aspect in ("ids", "bos-eos") and found.clearest:
        return contrast(found.clearest, old.tokenizer or model.tokenizer, new.tokenizer or model.tokenizer)
    if first.aspect == "loads":
        return f"{old.loader}: {first.a}. {new.loader}: {first.b}."
    return in_words(first)


def _setting(witness: Witness) -> str:
    """Return the cure where the witness alone tells it: the key that states an old default."""
    if witness.aspect == "padding" or (witness.aspect, witness.name) == ("pair", "inputs"):
        key = witness.name
        value = witness.a
        if witness.aspect == "pair":
            key = "model_input_names"
            value = sorted(witness.a, key=lambda name: name != "input_ids")  # transformers pads by the first
        return f'Set "{key}" to {json.dumps(value)} in {TOKENIZER_CONFIG}.'
    return ""
