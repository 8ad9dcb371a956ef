"""The grouping of a folder's files by the model that they belong to."""

import re
from collections.abc import Sequence

from vocabdb_ingest.model.file_names import (
    MODELFILE,
    OLLAMA_LAYERS,
    is_customary,
    is_side_file,
)
from vocabdb_ingest.model.records import ParsedFile
from vocabdb_ingest.model.sketch import resemblance
from vocabdb_ingest.sources.selection import should_be_vocabulary

_PLAIN_FORMATS = ("vocab.json", "vocab.txt", "fairseq")
_RELATED = 0.9  # how much a file with another name must resemble the model to count as one of its files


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
