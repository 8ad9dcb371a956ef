"""The parsing of a folder's files into models. Once the files are read, the work is pure and can run in any process."""

import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vocabdb_ingest.assemble.classes import CLASSES_WITHOUT_VOCABULARY
from vocabdb_ingest.assemble.fetching import FetchedFile, FetchedFolder, fetch_folder
from vocabdb_ingest.assemble.model_files import assemble
from vocabdb_ingest.assemble.side_files import SideFiles, read_side_file
from vocabdb_ingest.errors import InputError
from vocabdb_ingest.formats import read_vocabulary_file
from vocabdb_ingest.limits import OVER_LIMIT
from vocabdb_ingest.model.digests import git_blob_id
from vocabdb_ingest.model.file_names import (
    MODELFILE,
    OLLAMA_LAYERS,
    TOKENIZER_CONFIG,
    is_customary,
    is_side_file,
    is_template_file,
    later_shards,
)
from vocabdb_ingest.model.parts import resemblance
from vocabdb_ingest.model.records import ModelFiles, ParsedFile, Problem
from vocabdb_ingest.sources.base import Folder
from vocabdb_ingest.sources.selection import is_weights_name, should_be_vocabulary

_PLAIN_FORMATS = ("vocab.json", "vocab.txt", "fairseq")
_RELATED = 0.9  # how much a file with another name must resemble the model to count as one of its files


def read_folder(folder: Folder) -> list[ModelFiles]:
    return models_in(*parse_folder(fetch_folder(folder)))


def parse_folder(folder: FetchedFolder) -> tuple[list[ParsedFile], FetchedFolder]:
    """Parse the files of `folder`. Return the parsed files, and `folder` with a Problem added for each that failed."""
    files = []
    problems = list(folder.problems)
    for file in folder.files:
        try:
            files.append(_parse(file))
        except InputError as error:
            problems.append(Problem(file.name, error.reason, error.message))
    return files, replace(folder, problems=tuple(problems))


def _parse(file: FetchedFile) -> ParsedFile:
    content = file.content
    identity = file.identity
    if isinstance(content, ParsedFile):
        return replace(content, name=file.name)
    if identity.git_id is None and len(content) == identity.size:
        identity = msgspec.structs.replace(identity, git_id=git_blob_id(content))
    is_text = is_side_file(file.name) or is_template_file(file.name)
    parsed = read_side_file(content) if is_text else read_vocabulary_file(content, file.name)
    return replace(parsed, name=file.name, identity=identity)


def models_in(files: Sequence[ParsedFile], folder: FetchedFolder) -> list[ModelFiles]:
    """Group a folder's parsed `files` into models, and return them.

    A result whose `tokenizer` is None reports a vocabulary that is missing or unreadable, or holds only a chat
    template.
    """
    if template := _lone_template(files, folder):
        return [template]
    problems = [problem for problem in folder.problems if _is_fault(problem, folder, files)]
    own_problems = tuple(problem for problem in problems if _is_of_main_model(problem, files))
    has_broken_vocabulary = any(is_customary(problem.file) for problem in problems)
    main, *others = group_files(files, folder.named, has_broken_vocabulary)
    if folder.named is not None:
        return [_named_model([main, *others], replace(folder, problems=own_problems), problems)]
    if not others and not _has_vocabulary(main):
        return _without_vocabulary(main, replace(folder, problems=tuple(problems)))
    has_main = _has_vocabulary(main) or has_broken_vocabulary
    models = [assemble(main, replace(folder, problems=own_problems))] if has_main else []
    for group in others:
        has_sides = any(is_side_file(file.name) for file in group)
        apart = replace(folder, problems=own_problems if has_sides else _beside(group[0].name, problems), weights=None)
        models.append(replace(assemble(group, apart), suffix=group[0].name))
    if len(models) == 1:
        models = [replace(models[0], suffix="")]
    return models + [ModelFiles("", (), None, problems=(p,)) for p in problems if p not in own_problems]


def _lone_template(files: Sequence[ParsedFile], folder: FetchedFolder) -> ModelFiles | None:
    """Return a model that holds only the chat template file that the user named.

    Return None if the user named no such file, or if `files` include a vocabulary.
    """
    named = tuple(file for file in files if file.name == folder.named and is_template_file(file.name))
    templates = () if _has_vocabulary(files) else tuple(SideFiles(named).templates())
    return ModelFiles(folder.key_of(named), named, None, templates=templates) if templates else None


def _has_vocabulary(files: Sequence[ParsedFile]) -> bool:
    return any(file.tokenizer for file in files)


def _is_fault(problem: Problem, folder: FetchedFolder, files: Sequence[ParsedFile]) -> bool:
    """Return whether an unreadable file is worth reporting, which it is only if it seems to belong to a tokenizer."""
    name = problem.file
    if name in ("", folder.named) or is_customary(name) or is_side_file(name) or _is_of_weights(problem, files):
        return True
    if should_be_vocabulary(name):
        return problem.reason not in ("unknown-format", "no-tokenizer")
    return problem.reason == "cut-off" and not _has_vocabulary(files)


def _is_of_weights(problem: Problem, files: Sequence[ParsedFile]) -> bool:
    is_refused = problem.reason == OVER_LIMIT and is_weights_name(problem.file)
    return is_refused or any(problem.file in later_shards(file.name) for file in files)


def _beside(name: str, problems: Sequence[Problem]) -> tuple[Problem, ...]:
    """Return the `problems` of the files that accompany the GGUF `name`: its other shards and the Modelfile."""
    companions = (*later_shards(name), *([MODELFILE] if name.endswith(".gguf") else []))
    return tuple(problem for problem in problems if problem.file in companions)


def _named_model(groups: list[list[ParsedFile]], folder: FetchedFolder, problems: list[Problem]) -> ModelFiles:
    for group in groups:
        if _has_vocabulary(group) and any(file.name == folder.named for file in group):
            apart = replace(folder, problems=_beside(folder.named or "", problems), weights=None)
            return assemble(group, folder if group is groups[0] else apart)
    message = "this file holds no vocabulary, and none is beside it; name the vocabulary file or its folder"
    if folder.named == MODELFILE:
        message = "its folder has no GGUF, and vocabdb does not follow FROM; link the GGUF into the folder"
    own = [problem for problem in problems if problem.file == folder.named]
    return ModelFiles("", (), None, problems=tuple(own or [Problem(folder.named or "", "no-tokenizer", message)]))


def _without_vocabulary(files: Sequence[ParsedFile], folder: FetchedFolder) -> list[ModelFiles]:
    """Return a list of one model with no tokenizer for a folder that has no readable vocabulary, or [] to skip it.

    A tokenizer_config.json without a vocabulary is reported as a fault, unless its class needs none, as with ByT5.
    """
    if any(not is_side_file(problem.file) for problem in folder.problems):
        return [assemble(files, folder)]
    configs = [file.details.text or "" for file in files if file.name == TOKENIZER_CONFIG]
    if configs and SideFiles(files).config().tokenizer_class in CLASSES_WITHOUT_VOCABULARY:
        return [assemble(files, folder)]
    if not configs or folder.is_partial or "auto_map" in configs[0]:
        return []
    message = "tokenizer_config.json is here, but no vocabulary file is; download the rest of the tokenizer"
    return [assemble(files, replace(folder, problems=(Problem("tokenizer.json", "absent", message),)))]


def _is_of_main_model(problem: Problem, files: Sequence[ParsedFile]) -> bool:
    return is_customary(problem.file) or is_side_file(problem.file) or _is_of_weights(problem, files)


def group_files(files: Sequence[ParsedFile], named: str | None, has_broken_vocabulary: bool) -> list[list[ParsedFile]]:
    """Split a folder's `files` into one list for each model: the main model first, then each unrelated vocabulary.

    `named` is the file that the user asked for, if any.
    """
    sides = [file for file in files if is_side_file(file.name)]
    vocabularies = _without_look_alikes([file for file in files if file.tokenizer is not None], named)
    loose = _loose(vocabularies, named, has_sides=bool(sides))
    main = _main(vocabularies, [] if has_broken_vocabulary else loose)
    is_one_models = bool(main and sides) or any(is_customary(file.name) for file in main)
    merges = [file for file in files if file.merges is not None]
    shared = [] if main or has_broken_vocabulary else sides
    ollama = [file for file in sides if file.name in (MODELFILE, *OLLAMA_LAYERS)]
    groups = [[*main, *_merges_for(main, merges, own=True), *sides]]
    for file in vocabularies:
        if file not in main and (_is_announced(file, named) or not is_one_models):
            groups.append([file, *_merges_for([file], merges, own=False), *(shared if file in loose else ollama)])
    return groups


def _loose(vocabularies: list[ParsedFile], named: str | None, has_sides: bool) -> list[ParsedFile]:
    """Return the vocabularies under an unusual name that the folder's configs may describe. A GGUF has its own.

    Configs go with a vocabulary that the user named, or whose file name suggests a vocabulary, if there is one.
    """
    loose = [file for file in vocabularies if not is_customary(file.name) and file.format != "gguf"]
    return [file for file in loose if has_sides and _is_announced(file, named)] or loose


def _main(vocabularies: list[ParsedFile], loose: list[ParsedFile]) -> list[ParsedFile]:
    """Return the vocabulary files of the folder's main model: those with a customary name, and any that fit them."""
    main = [file for file in vocabularies if is_customary(file.name)]
    if not main and all(_fits(file, loose[:1]) for file in loose[1:]):
        main = loose[:1]
    for file in vocabularies:
        if main and file not in main and _fits(file, main):
            main.append(file)
    return main


def _is_announced(file: ParsedFile, named: str | None) -> bool:
    return file.name == named or should_be_vocabulary(file.name)


def _without_look_alikes(vocabularies: list[ParsedFile], named: str | None) -> list[ParsedFile]:
    """Return `vocabularies` without the files that parse as a vocabulary only by chance.

    A map of class labels reads as a vocab.json, and a list of numbers as a fairseq dictionary.
    """
    sure = [file for file in vocabularies if _is_announced(file, named) or file.format not in _PLAIN_FORMATS]
    return [file for file in vocabularies if file in sure or not sure or _fits(file, sure[:1])]


def _fits(file: ParsedFile, group: Sequence[ParsedFile]) -> bool:
    """Return whether `file` holds nearly the same tokens as the files in `group`, in a format that none of them has."""
    if any(member.format == file.format for member in group):
        return False
    first, second = (f.tokenizer for f in (file, group[0]))
    sketches = [tokenizer.vocabulary.summary.sketch for tokenizer in (first, second) if tokenizer]
    return resemblance(*sketches) >= _RELATED


def _merges_for(group: Sequence[ParsedFile], merges: Sequence[ParsedFile], own: bool) -> list[ParsedFile]:
    """Return, as a list, the file of `merges` whose name best matches the vocab.json or fairseq dictionary in `group`.

    If `group` has neither, the folder's main model (`own`) gets the merges files with standard names, and any other
    model gets none.
    """
    plain = [file.name for file in group if file.format in ("vocab.json", "fairseq")]
    if not plain:
        return [file for file in merges if own and is_customary(file.name)]
    words = set(re.findall(r"[a-z]+|\d+", plain[0].lower())) - {"vocab", "json"}

    def distance(file: ParsedFile) -> tuple[int, bool]:
        shared = words & set(re.findall(r"[a-z]+|\d+", file.name.lower()))
        return -len(shared), is_customary(file.name) != is_customary(plain[0])

    return sorted(merges, key=distance)[:1]
