"""Which libraries can read a model: the rows of the view `readers`, by the facts in readers.toml."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import Version

from vocabdb.encode.behaviour import encode_few
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.llama_cpp.emulated import LLAMA_CPP, tested_build
from vocabdb.loaders.protocol import Loaded, Loader, Outcome, Refused, Unknown
from vocabdb.loaders.tokenizers.features import TOKENIZERS, TRANSFORMERS_JS, features_of, needs_of
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.loaders.transformers.emulated.choice import JSON, named_class
from vocabdb.text import listed
from vocabdb_data.classes import newest
from vocabdb_data.readers import JsonReader, converter, json_reader
from vocabdb_ingest import MODEL_CONFIG, TOKENIZER_CONFIG, Model, ModelFiles, ParsedFile, SideFiles, is_customary

Status = Literal["reads", "fails", "unknown"]
SLOW = "transformers 4 with use_fast=False"
CONVERTER = "llama.cpp's converter"
_PIECES = "tokenizer.model"
_OWN_ROUTE = "it has code of its own for this architecture"
_OWN_LIBRARIES = ("sentencepiece", "tiktoken")


@dataclass(frozen=True)
class Readability:
    """Whether one `reader` finds the files and fields that it needs in a model, and if it does not, the `reason`."""

    reader: str
    status: Status
    reason: str | None = None


def readers_of(model: Model, outcome_in: Callable[[Loader], Outcome]) -> list[Readability]:
    """Return a row for each reader that applies to `model`. `outcome_in` gives it as transformers loads it."""
    files = model.model_files
    if model.tokenizer.format == "gguf":
        return [_by_outcome(LLAMA_CPP, tested_build().load(model))]
    old, new = map(outcome_in, PINNED)
    sides = SideFiles(files.files)
    return [
        _in_transformers("transformers 4", old, files),
        _in_transformers("transformers 5", new, files),
        *_slow_class(files, sides, old),
        *_of_json(json_reader(TOKENIZERS), files),
        *_of_json(json_reader(TRANSFORMERS_JS), files),
        *_own_libraries(files),
        *_converter(files, sides, old),
    ]


def _by_outcome(reader: str, outcome: Outcome) -> Readability:
    if isinstance(outcome, Unknown):
        return Readability(reader, "unknown", outcome.reason.partition("; `--with")[0])
    if isinstance(outcome, Refused) and outcome.cause:
        return Readability(reader, "unknown" if outcome.cause.kind == "unclaimed" else "fails", outcome.cause.text)
    return Readability(reader, "reads")


def _in_transformers(reader: str, outcome: Outcome, files: ModelFiles) -> Readability:
    row = _by_outcome(reader, outcome)
    has_config = any(file.name in (TOKENIZER_CONFIG, MODEL_CONFIG) for file in files.files)
    if row.status == "fails" and not has_config and all(file.name != JSON for file in files.files):
        return replace(row, reason="no config that names a class")
    return row


def _slow_class(files: ModelFiles, sides: SideFiles, in_release_4: Outcome) -> Iterator[Readability]:
    """Yield the row of the slow class, if the model's class has one and its config does not name the fast one."""
    if not isinstance(in_release_4, Loaded) or (named_class(sides) or "").endswith("Fast"):
        return
    cls = newest(4).classes[in_release_4.class_name]
    needed = [name for name in cls.files if is_customary(name)]
    if not (needed and cls.with_sources):
        return
    absent = [name for name in needed if all(file.name != name for file in files.files)]
    yield Readability(SLOW, "fails", f"no {listed(absent)}") if absent else Readability(SLOW, "reads")


def _of_json(reader: JsonReader, files: ModelFiles) -> Iterator[Readability]:
    by_name = {file.name: file for file in files.files}
    # A library takes the path of the file, whatever its name.
    file = files.primary if files.primary.format == JSON else by_name.get(JSON)
    absent = [name for name in reader.files if name not in by_name and (name != JSON or file is None)]
    for name, release in reader.releases.items():
        status: Status = "fails"
        reason: str | None
        if absent or file is None or file.format != JSON:
            reason = f"no {(absent or [JSON])[0]}"
        else:
            status, reason = _by_features(reader, Version(release), file)
        yield Readability(f"{reader.name} {name}", status, reason)


def _by_features(reader: JsonReader, release: Version, file: ParsedFile) -> tuple[Status, str | None]:
    assert file.tokenizer
    failing = [need for need in needs_of(file, reader.name) if need.fails_under(release)]
    failing.sort(key=lambda need: need.is_silent)
    if lacking := [*(name for name in features_of(file) if name in reader.never), *(need.feature for need in failing)]:
        return "fails", lacking[0]
    if file.details.saved_with or file.details.refusal or file.tokenizer.settings.native.get("shape_fault"):
        is_measured = reader.name == TOKENIZERS and release >= Version("0.20") and release.major == 0
        return "fails" if is_measured else "unknown", f"{file.name} is damaged"
    if reader.name == TRANSFORMERS_JS and file.details.states_type is None:
        return "unknown", "an older release stored the model, and did not note whether its model has a type"
    return "reads", None


def _own_libraries(files: ModelFiles) -> Iterator[Readability]:
    for library in _OWN_LIBRARIES:
        if file := next((file for file in files.files if file.format == library), None):
            yield Readability(library, "fails" if file.details.refusal else "reads", file.details.refusal)


def _converter(files: ModelFiles, sides: SideFiles, in_release_4: Outcome) -> Iterator[Readability]:
    """Yield the row of convert_hf_to_gguf.py, if it knows the model's architecture. It runs on transformers 4."""
    names = sides.text_config.get("architectures") or sides.document(MODEL_CONFIG).get("architectures")
    routes = converter().routes.get(str(names[0])) if names and isinstance(names, list) else None
    if routes is None:
        return
    by_name = {file.name: file for file in files.files}
    if routes == ["own"]:
        yield Readability(CONVERTER, "unknown", _OWN_ROUTE)
    elif routes[0] == "pieces" and _PIECES in by_name:
        is_sound = by_name[_PIECES].format == "sentencepiece" and not by_name[_PIECES].details.refusal
        reason = None if is_sound else f"it cannot read {_PIECES} as SentencePiece's"
        yield Readability(CONVERTER, "reads" if is_sound else "fails", reason)
    elif routes == ["pieces"]:
        yield Readability(CONVERTER, "fails", f"no {_PIECES}")
    else:
        yield _through_transformers(routes, files, sides, in_release_4)


def _through_transformers(routes: list[str], files: ModelFiles, sides: SideFiles, outcome: Outcome) -> Readability:
    tokenizer = outcome.tokenizer
    if tokenizer is None:
        return _by_outcome(CONVERTER, outcome)
    has_fallback = tokenizer.algorithm == "BPE" and tokenizer.pipeline.model.config.get("byte_fallback")
    if "fallback" in routes and has_fallback and files.primary.name == JSON:
        return Readability(CONVERTER, "reads")
    if routes[-1] != "fingerprint":
        return Readability(CONVERTER, "unknown", _OWN_ROUTE)
    if tokenizer.highest_id >= (sides.configured_rows() or tokenizer.highest_id + 1):
        return Readability(CONVERTER, "fails", f"ids past the vocab_size of {MODEL_CONFIG}")
    try:
        (ids,) = encode_few(tokenizer, [converter().text])
    except CannotEncodeError as error:
        return Readability(CONVERTER, "unknown", str(error))
    before, after = tokenizer.pipeline.bos_and_eos()
    if hashlib.sha256(str([*before, *ids, *after]).encode()).hexdigest()[:16] in converter().fingerprints:
        return Readability(CONVERTER, "reads")
    is_bpe = tokenizer.scheme.byte_level or "pieces" not in routes
    return Readability(CONVERTER, "fails", "a BPE that it does not recognise" if is_bpe else f"no {_PIECES}")
