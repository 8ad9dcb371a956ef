"""Advice on which file to pass to `fix --trust` when two of a model's tokenizer files disagree.

The evidence is tried in this order: the base model, stored models with the same vocabulary, the embedding weights, and
which file the others were probably converted from.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from vocabdb.check.checker import Checker
from vocabdb.check.findings import Finding
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.default import load_default
from vocabdb.loaders.file import File
from vocabdb.loaders.protocol import Loaded
from vocabdb.repair.results import Choice
from vocabdb.store import catalogue
from vocabdb.targets import files_at_hand
from vocabdb.text import listed
from vocabdb_ingest import Model, weight_files

Advice = tuple[str, str]  # a file, and why
_RELATIVES_ASKED = 6


def advised(choices: list[Choice], model: Model, base: Model | None, checker: Checker) -> list[Choice]:
    """Add to each of `choices`, a dispute between a model's files, which file the evidence favours and why.

    The new list is returned. The favoured file, if there is one, comes first in the choice's `files`.
    """
    family = cache(lambda: _family(model, checker))

    def evidence(choice: Choice) -> Iterator[Advice]:
        for file in _agreeing(choice, model, base) if base else ():
            yield file, f"its base {base.name if base else ''} agrees with it"
        yield from _by_family(choice, model, family())
        yield from _by_weights(choice, model, checker)
        yield from _by_origin(choice, model)

    found = []
    for choice in choices:
        file, why = next(evidence(choice), (None, "no base, relative or weights at hand tell the files apart"))
        found.append(Choice(choice.finding, sorted(choice.files, key=lambda each: each != file), file, why))
    return found


def _stance(finding: Finding, loaded: Loaded) -> object:
    """Return what `loaded` gives on the point that `finding` disputes, so that two tokenizers can be compared on it.

    That is its BOS and EOS ids, its ids for the finding's text, or its tokens at the finding's ids.
    """
    if finding.file_wrapping:
        return loaded.bos_and_eos()
    if finding.text is not None:
        return loaded.encode([finding.text])
    return [loaded.model.tokenizer.name_at(token_id) for token_id in finding.ids[:50]]


def _agreeing(choice: Choice, model: Model, relative: Model) -> list[str]:
    """Return which of two disagreeing files (`choice`) behaves like the related model `relative`, as a list of one.

    The list is empty if none or several do. A config file is judged by how transformers loads the whole model.
    """
    vocabularies = {file.name for file in model.model_files.files if file.tokenizer}
    sides = {
        name: File().load(replace(model, file=name).file_alone()) if name in vocabularies else load_default(model)
        for name in choice.files
    }
    with suppress(CannotEncodeError):
        # Between two vocabulary files, go by the relative's file: its tokenizer class may override that file.
        wanted = _stance(choice.finding, File().load(relative) if vocabularies >= {*sides} else load_default(relative))
        agreeing = [name for name, loaded in sides.items() if wanted and _stance(choice.finding, loaded) == wanted]
        return agreeing if len(agreeing) == 1 else []
    return []


def _family(model: Model, checker: Checker) -> list[Model]:
    """Return a few stored, error-free models that share `model`'s ordinary tokens, to vote on which file is right.

    Their tokenizers all differ from each other and from `model`'s, so that copies do not vote twice.
    """
    hashes = [file.tokenizer.vocabulary.summary.bytes_hash for file in model.model_files.files if file.tokenizer]
    rows = catalogue.models_with_vocabularies(checker.reader, hashes, but="")
    sound = (
        {
            *checker.reader.column(
                "SELECT model FROM models WHERE errors = 0 AND model IN ?", [[r["model"] for r in rows]]
            )
        }
        if rows
        else set()
    )
    others = (row for row in sorted(rows, key=lambda row: row["downloads"] or 0) if row["model"] in sound)
    names = {row["tokenizer_hash"]: row["model"] for row in others if row["tokenizer_hash"] != model.tokenizer.key}
    return [*filter(None, map(checker.resolver.stored, [*names.values()][-_RELATIVES_ASKED:]))]


def _by_family(choice: Choice, model: Model, family: list[Model]) -> Iterator[Advice]:
    votes = [(file, relative.name) for relative in family for file in _agreeing(choice, model, relative)]
    for file, count in Counter(file for file, _ in votes).most_common(1):
        if 2 * count > len(votes):
            yield file, f"stored models of its family agree with it: {listed([n for f, n in votes if f == file])}"


def _by_weights(choice: Choice, model: Model, checker: Checker) -> Iterator[Advice]:
    if not any(not file.is_remote for file in weight_files(files_at_hand(model, checker.resolver))):
        return
    from vocabdb.weights.embeddings import EmbeddingCheck  # a fix without weights must not wait for `gguf`

    embeddings = EmbeddingCheck(checker.reader, checker.resolver, checker.notify)
    names = [file.name for file in model.model_files.files if file.tokenizer and file.name in choice.files]
    verdicts = {embeddings.facts(replace(model, file=name).file_alone(), None).fit.verdict: name for name in names}
    if verdicts.keys() == {"fits", "wrong"}:
        yield verdicts["fits"], f"the rows of the weights fit it, and not {verdicts['wrong']}"


def _by_origin(choice: Choice, model: Model) -> Iterator[Advice]:
    formats = {file.format: file.name for file in model.model_files.files if file.name in choice.files}
    if "sentencepiece" in formats and len(choice.files) > 1:
        why = "a tokenizer's training writes such a file, and the others are made from it. That is only a hint: "
        yield formats["sentencepiece"], why + "ingest the base model for a surer one"
