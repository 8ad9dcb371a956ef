"""Sorting a folder's files into models."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vocabdb_ingest.model.digests import value_key
from vocabdb_ingest.model.file_names import (
    is_customary,
    is_side_file,
)
from vocabdb_ingest.model.records import READER_VERSION, ParsedFile, Problem
from vocabdb_ingest.model.sketch import resemblance

_RELATED = 0.9  # how much a file with another name must resemble the model to count as one of its files


@dataclass(frozen=True)
class Draft:
    """All that goes into one bundle."""

    files: tuple[ParsedFile, ...]
    problems: tuple[Problem, ...] = ()
    named: str | None = None  # the file that the user named as primary
    weights: tuple[int, str] | None = None  # embedding rows, and the checkpoint that shows them
    is_partial: bool = False  # an absent file proves nothing
    suffix: str = ""  # the file that tells this model from the folder's others

    @property
    def key(self) -> str:
        contents = {file.name: file.identity.content_key for file in self.files}
        return bundle_key(contents, self.problems, self.named, self.weights, self.is_partial)

    @property
    def has_vocabulary(self) -> bool:
        return any(file.tokenizer for file in self.files)


def bundle_key(
    content_keys: dict[str, str],
    problems: Sequence[Problem],
    named: str | None,
    weights: tuple[int, str] | None,
    is_partial: bool,
) -> str:
    """Equal for equal inputs, so a known bundle is recognised before any file is parsed."""
    return value_key([READER_VERSION, content_keys, sorted(p.file for p in problems), named, weights, is_partial])


def group_files(files: Sequence[ParsedFile], has_broken_vocabulary: bool) -> list[list[ParsedFile]]:
    """The folder's own model first, then each unrelated vocabulary. The first group has the side files."""
    vocabularies = [file for file in files if file.tokenizer is not None]
    main = [file for file in vocabularies if is_customary(file.name)]
    strays = [file for file in vocabularies if not is_customary(file.name)]
    loose = [file for file in strays if file.format != "gguf"]
    if not main and loose and not has_broken_vocabulary and all(_fits(f, loose[:1]) for f in loose[1:]):
        main = loose[:1]
    for file in strays:
        if main and file not in main and _fits(file, main):
            main.append(file)
    merges = [file for file in files if file.merges is not None]
    sides = [file for file in files if is_side_file(file.name)]
    others = [[file, *_merges_for([file], merges, own=False)] for file in strays if file not in main]
    return [[*main, *_merges_for(main, merges, own=True), *sides], *others]


def _fits(file: ParsedFile, group: Sequence[ParsedFile]) -> bool:
    """Whether the file is the group's vocabulary in a format that the group lacks."""
    if any(member.format == file.format for member in group):
        return False
    first, second = (f.tokenizer for f in (file, group[0]))
    sketches = [tokenizer.vocabulary.summary.sketch for tokenizer in (first, second) if tokenizer]
    return resemblance(*sketches) >= _RELATED


def _merges_for(group: Sequence[ParsedFile], merges: Sequence[ParsedFile], own: bool) -> list[ParsedFile]:
    """The merges file whose name is nearest to that of the group's plain vocabulary."""
    plain = [file.name for file in group if file.format in ("vocab.json", "fairseq")]
    if not plain:
        return [file for file in merges if own and is_customary(file.name)]
    words = set(re.findall(r"[a-z]+|\d+", plain[0].lower())) - {"vocab", "json"}

    def distance(file: ParsedFile) -> tuple[int, bool]:
        shared = words & set(re.findall(r"[a-z]+|\d+", file.name.lower()))
        return -len(shared), is_customary(file.name) != is_customary(plain[0])

    return sorted(merges, key=distance)[:1]
