"""The cases in which vocabdb's emulation of transformers declines to predict, since it does not model the release.

scripts/measure_releases.py shows that each case is needed: without it, some release gets a wrong prediction.
"""

from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from vocabdb.loaders.protocol import RefusalError
from vocabdb.loaders.tokenizers.features import fails_in_transformers, needs_of
from vocabdb_data.classes import ReleaseFacts, TokenizerClass
from vocabdb_ingest import TOKENIZER_CONFIG, ParsedFile, SideFiles


def require_readable(file: ParsedFile, version: Version) -> Iterator[str]:
    """Check a tokenizer.json against the release of tokenizers that this `version` of transformers pins.

    Raise RefusalError if that release cannot load the file, and yield a sentence for each feature it silently ignores.
    """
    for need in (
        (need for need in needs_of(file.tokenizer) if fails_in_transformers(need, version)) if file.tokenizer else ()
    ):
        if not need.is_silent:
            raise RefusalError(f"{file.name} has {need.feature}", "", "", file.name, "needs-newer-library")
        yield f"the tokenizers release that it pins ignores {need.feature}"


def unmodelled(release: ReleaseFacts, cls: TokenizerClass, source: ParsedFile, sides: SideFiles) -> Iterator[str]:
    """Yield each reason why vocabdb cannot predict how this `release` of transformers loads the model.

    `source` is the file from which the tokenizer class `cls` takes its vocabulary.
    """
    version = Version(release.version)
    if source.format == "sentencepiece":
        yield from _of_pieces(release, cls, source, sides)
    if source.format == "tiktoken" and version < Version("4.45"):
        yield "this release has no reader of rank files"
    if version < Version("4.48") and _depends_on_prefix(cls, source, sides.tokenizer_config):
        yield "each class of this release treats add_prefix_space in its own way"


def _has_flagged_piece(source: ParsedFile, sides: SideFiles, version: Version) -> bool:
    """Return whether transformers `version` drops an `lstrip`, `rstrip` or `single_word` set on a SentencePiece piece.

    From 4.56 on, only the unknown piece loses these flags.
    """
    assert source.tokenizer
    flagged = [each.content for each in sides.declarations() if each.lstrip or each.rstrip or each.single_word]
    pieces = source.tokenizer.ids_of(flagged)
    return bool(pieces) if version < Version("4.56") else source.tokenizer.unknown_token in pieces


def _of_pieces(release: ReleaseFacts, cls: TokenizerClass, source: ParsedFile, sides: SideFiles) -> Iterator[str]:
    version = Version(release.version)
    is_generic = cls is release.classes[release.generic]
    if not is_generic and source.name not in cls.files and (cls.offset or version < Version("4.57.3")):
        yield f"the class wants another file than {source.name}"
    if is_generic and Version("5") <= version < Version("5.24"):
        yield f"this release's generic class converts {source.name} in a way of its own"
    if release.major == 4 and _has_flagged_piece(source, sides, version):
        yield f"{TOKENIZER_CONFIG} gives flags to a piece of {source.name}, which this release keeps only in part"


def _depends_on_prefix(cls: TokenizerClass, source: ParsedFile, options: dict[str, Any]) -> bool:
    assert source.tokenizer
    if "add_prefix_space" in options and (options["add_prefix_space"] is None or cls.converts_for_prefix):
        return True
    if cls.converts_for_prefix or source.format == "sentencepiece":
        return False
    return "add_prefix_space" in cls.defaults and not source.tokenizer.pipeline.section("pre_tokenizer")
