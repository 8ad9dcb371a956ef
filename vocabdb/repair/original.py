"""The choice of which tokenizer `convert` takes as its source, and so of which ids it must preserve.

There is a choice because transformers may build a different tokenizer from a folder than its vocabulary file describes.
"""

import operator
from dataclasses import dataclass, replace
from pathlib import Path

from vocabdb.behaviour.compare import compare_ids, share_of_everyday
from vocabdb.behaviour.examples import contrast
from vocabdb.check.context import RuleContext
from vocabdb.check.running import choose_rules, run_rules
from vocabdb.edits.writers import InexpressibleError
from vocabdb.encode.engines import build_excerpt
from vocabdb.encode.engines.merges import implied_merges
from vocabdb.loaders.default import DefaultLoader
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import File
from vocabdb.loaders.protocol import Loader
from vocabdb_data.probes import ORDINARY, PROBES
from vocabdb_ingest import Merges, Model, ModelFiles, Tokenizer

_DISPUTES = ("leading-space-mismatch", "files-disagree")
_TEXTS = list(PROBES.values())


@dataclass(frozen=True)
class Original:
    """The source tokenizer of a conversion, with a `name` such as "tokenizer.json as transformers 5.27.1 loads it".

    `notes` say which transformers releases give the source model other ids.
    """

    model_files: ModelFiles
    tokenizer: Tokenizer
    name: str
    notes: tuple[str, ...] = ()


def original_of(model: Model, library: Loader | None) -> Original:
    """Return the tokenizer whose ids `convert` must preserve.

    That is the one built by the release `library` or held in the file that the user named, or else the one closest to
    what `vocabdb encode` gives. Raise InexpressibleError if files or releases disagree so that the user must choose.
    """
    if model.model_files.problems:
        raise model.unreadable()
    model = _undisputed(model) if library is None else model
    source = (library or DefaultLoader()).load(model).require(model)
    own = source.tokenizer or model.tokenizer
    file = model.model_files.primary.name
    if library is not None:
        if not isinstance(source, Emulated):
            raise InexpressibleError(f"{library} cuts text in a way that no file describes.")
        return Original(model.model_files, _with_merges(own), f"{file} as {library} loads it")
    loaded = {} if own.settings.cannot_encode else loaded_by_releases(model.model_files)
    if model.file:
        return Original(
            model.model_files,
            own,
            file,
            _notes({name: mismatch(own, each, model.model_files) for name, each in loaded.items()}),
        )
    candidates = {file: own} | {f"{file} as {name} loads it": each for name, each in reversed(loaded.items())}
    name = _nearest_to_encode(model, candidates) if loaded else file
    chosen = candidates[name]
    mismatches = {release: mismatch(chosen, each, model.model_files) for release, each in loaded.items()}
    for release, found in mismatches.items():
        if found and found[1]:
            releases = " or ".join(f"--for {each.replace(' ', '==')}" for each in loaded)
            raise InexpressibleError(
                "The releases of transformers give it different ids. "
                f"Say whose to keep: add {releases}, or convert {file} alone, by naming that file. "
                f"For example, in {release} {found[0]}."
            )
    return Original(model.model_files, _with_merges(chosen), name, _notes(mismatches))


def _notes(mismatches: dict[str, tuple[str, bool] | None]) -> tuple[str, ...]:
    return tuple(
        f"Note that {release} encodes some texts differently from the source file itself: {found[0]}."
        for release, found in mismatches.items()
        if found
    )


def loaded_by_releases(model_files: ModelFiles) -> dict[str, Tokenizer]:
    return {str(loaded.loader): each for loaded, each in RuleContext(model_files).transformers.built}


def mismatch(meant: Tokenizer, other: Tokenizer, model_files: ModelFiles) -> tuple[str, bool] | None:
    """Describe how the tokenizer `other` gives different ids from `meant`, or return None if they agree.

    The result is an example in words, and whether a plain sentence or the ids around every text are affected.
    """
    model = Model("", model_files, "")
    found = compare_ids(Emulated(File(), model, meant), Emulated(File(), model, other))
    if found.bos_and_eos:
        wanted, added = (
            [*before, *after] for before, after in (each.pipeline.bos_and_eos() for each in (meant, other))
        )
        return f"a text gets the ids {added} around it, not {wanted}", True
    if found.clearest is None:
        return None
    size = f" ({share_of_everyday(found.affected)} change)" if found.affected else ""
    return contrast(found.clearest, meant, other) + size, any(each.text in ORDINARY for each in found.differences)


def _nearest_to_encode(model: Model, candidates: dict[str, Tokenizer]) -> str:
    loaded = DefaultLoader().load(model)
    wanted = loaded.encode(_TEXTS)
    ends = loaded.bos_and_eos()

    def misses(name: str) -> tuple[bool, int]:
        found = build_excerpt(candidates[name], _TEXTS).encode_each(_TEXTS)
        return candidates[name].pipeline.bos_and_eos() != ends, sum(map(operator.ne, found, wanted))

    return min(candidates, key=misses)


def _undisputed(model: Model) -> Model:
    """Return the model to convert, reduced to the file that the user named if its vocabulary files disagree on ids.

    Raise InexpressibleError if they disagree and no file was named.
    """
    findings = run_rules(RuleContext(model.model_files), choose_rules(_DISPUTES)).findings
    disputed = next((found for found in findings if found.severity == "error"), None)
    if disputed and model.file is None:
        files = disputed.files
        separator = "/" if Path(model.name).is_dir() else ":"
        vocabularies = (file.name for file in model.model_files.files if file.tokenizer and file.name in files)
        targets = " or ".join(model.name.rstrip("/") + separator + name for name in vocabularies)
        way_out = f"Name the file to convert, which the weights must match: {targets}. Or" if targets else "First"
        raise InexpressibleError(
            f"{' and '.join(files)} disagree ({disputed.rule}). "
            f"{way_out} run `vocabdb check`, which shows how they differ and how to repair them."
        )
    return model.file_alone() if disputed else model


def _with_merges(tokenizer: Tokenizer) -> Tokenizer:
    """Return `tokenizer` with an explicit merge list, if it is a BPE whose merges are only implied by its pieces.

    transformers derives the merges when it converts a SentencePiece model, but a written file must list them.
    """
    order = tokenizer.settings.native.get("implied_merges")
    if not order or tokenizer.algorithm != "BPE":
        return tokenizer
    return replace(tokenizer, merges=Merges.from_columns(*implied_merges(tokenizer.model_entries, order).columns))
