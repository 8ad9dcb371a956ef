"""Reading a folder's files, each only if its hash is new."""

import hashlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import msgspec

from vocabdb_ingest import limits
from vocabdb_ingest.assemble import side_files
from vocabdb_ingest.assemble.grouping import Draft, bundle_key, group_files
from vocabdb_ingest.errors import InputError, SourceError
from vocabdb_ingest.formats import read_vocabulary_file
from vocabdb_ingest.formats.gguf_header import MAGIC, read_header
from vocabdb_ingest.model.digests import git_blob_id
from vocabdb_ingest.model.file_names import TOKENIZER_CONFIG, is_customary, is_side_file
from vocabdb_ingest.model.records import Details, FileIdentity, ParsedFile, Problem
from vocabdb_ingest.sources.base import Folder, SourceFile
from vocabdb_ingest.sources.selection import select_files, should_be_vocabulary
from vocabdb_ingest.weights import find_embedding_rows

# A GGUF up to this size is mostly header, and is hashed whole like any other file.
_WHOLE_GGUF_BYTES = 64 << 20
Result = TypeVar("Result")


class Memory(Protocol):
    """What is known already of files, by their hashes."""

    def identify(self, file: SourceFile) -> ParsedFile | None:
        """A known file with a hash that the source has announced."""

    def exclusive(self, key: str) -> AbstractContextManager[object]:
        """Keeps other threads from working on the same content meanwhile."""

    def reading(self, content_key: str, parse: Callable[[], tuple[FileIdentity, ParsedFile]]) -> ParsedFile:
        """The known reading of this content, or else what `parse` gives, which is then known."""


class NoMemory:
    def identify(self, file: SourceFile) -> ParsedFile | None:
        return None

    def exclusive(self, key: str) -> AbstractContextManager[object]:
        return nullcontext()

    def reading(self, content_key: str, parse: Callable[[], tuple[FileIdentity, ParsedFile]]) -> ParsedFile:
        identity, file = parse()
        return replace(file, identity=identity)


def parse_file(content: bytes, name: str) -> ParsedFile:
    """The pure step that workers run."""
    if is_side_file(name):
        return side_files.read_side_file(content)
    return read_vocabulary_file(content, name)


@dataclass(frozen=True)
class _Fetched:
    file: SourceFile
    identity: FileIdentity
    content: bytes | ParsedFile  # already read, where the source announces hashes


class Extraction:
    """One folder, in two steps: hashing, which may show that it is known, then `drafts`, which parses."""

    def __init__(self, folder: Folder, memory: Memory, parse: Callable[[bytes, str], ParsedFile] = parse_file):
        self._folder = folder
        self._memory = memory
        self._parse = parse
        self._problems: list[Problem] = []
        selection = select_files(folder)
        attempts = (self._try(file, partial(self._fetch, file)) for file in selection.readable)
        self._fetched = [found for found in attempts if found]
        self._weights = find_embedding_rows(selection.weights, self._remembered)

    @property
    def whole_key(self) -> str:
        """The bundle key that results if all the files make one model."""
        contents = {found.file.name: found.identity.content_key for found in self._fetched}
        folder = self._folder
        return bundle_key(contents, self._problems, folder.named, self._weights, folder.is_partial)

    def drafts(self) -> list[Draft]:
        """A draft for each model in the folder, and one with no vocabulary if only problems were found."""
        attempts = (self._try(found.file, partial(self._read, found)) for found in self._fetched)
        files = [read for read in attempts if read]
        main, *others = group_files(files, any(is_customary(problem.file) for problem in self._problems))
        folder = self._folder
        own = Draft(tuple(main), tuple(self._problems), None, self._weights, folder.is_partial)
        strays = [Draft(tuple(group), is_partial=folder.is_partial, suffix=group[0].name) for group in others]
        if folder.named is not None:
            return [self._named_draft(own, strays, folder.named)]
        if own.has_vocabulary:
            return [own, *strays]
        broken = tuple(p for p in own.problems if not is_side_file(p.file))
        if len(strays) == 1 and not broken:
            return [replace(strays[0], suffix="")]
        if broken:
            return [own, *strays]
        return strays or _absent_vocabulary(own)

    def _named_draft(self, own: Draft, strays: list[Draft], named: str) -> Draft:
        for draft in (own, *strays):
            if any(file.name == named for file in draft.files) and draft.has_vocabulary:
                related = tuple(p for p in draft.problems if is_customary(p.file) or is_side_file(p.file))
                return replace(draft, named=named, problems=related, suffix="")
        message = "this file holds no vocabulary, and none is beside it; name the vocabulary file or its folder"
        problems = [problem for problem in self._problems if problem.file == named]
        return Draft((), tuple(problems or [Problem(named, "no-tokenizer", message)]))

    def _try(self, file: SourceFile, step: Callable[[], Result]) -> Result | None:
        try:
            return step()
        except InputError as error:
            self._note(file, error)
        except OSError as error:
            self._note(file, InputError("unreadable", f"{error.strerror or error}; check the file and its link"))
        return None

    def _note(self, file: SourceFile, error: InputError) -> None:
        if isinstance(error, SourceError):
            raise error
        is_expected = should_be_vocabulary(file.name) or is_side_file(file.name)
        is_foreign = error.reason in ("unknown-format", "no-tokenizer") and not is_customary(file.name)
        if file.name == self._folder.named or (is_expected and not is_foreign) or error.reason == "cut-off":
            self._problems.append(Problem(file.name, error.reason, error.message))

    def _fetch(self, file: SourceFile) -> _Fetched:
        announced = file.sha256 or file.git_id
        if announced is None:
            return self._download(file)
        # Parsed at once, so that the next repo with this file finds it known, and does not download it.
        with self._memory.exclusive(f"download {announced}"):
            read = self._memory.identify(file) or self._read(self._download(file))
        return _Fetched(file, read.identity, read)

    def _download(self, file: SourceFile) -> _Fetched:
        if (file.is_remote and file.name.endswith(".gguf")) or (
            file.size > _WHOLE_GGUF_BYTES and not file.is_remote and file.head(len(MAGIC)) == MAGIC
        ):
            return _fetch_header(file)
        is_side = is_side_file(file.name)
        (limits.SIDE_FILE_BYTES if is_side else limits.FILE_BYTES).enforce(file.size)
        content = file.read()
        digest = hashlib.sha256(content).hexdigest()
        return _Fetched(file, FileIdentity(digest, len(content), digest), content)

    def _read(self, found: _Fetched) -> ParsedFile:
        file, identity, content = found.file, found.identity, found.content
        if isinstance(content, ParsedFile):
            return replace(content, name=file.name)

        def parse() -> tuple[FileIdentity, ParsedFile]:
            git_id = file.git_id or (git_blob_id(content) if len(content) == identity.size else None)
            return msgspec.structs.replace(identity, git_id=git_id), self._parse(content, file.name)

        return replace(self._memory.reading(identity.content_key, parse), name=file.name)

    def _remembered(self, file: SourceFile, measure: Callable[[], Details]) -> Details:
        """What a checkpoint or its index says, read once for each hash that the source announces."""
        key = file.sha256 or file.git_id
        if key is None:
            return measure()
        identity = FileIdentity(key, file.size, file.sha256, file.git_id)
        return self._memory.reading(key, lambda: (identity, ParsedFile("weights", details=measure()))).details


def _absent_vocabulary(draft: Draft) -> list[Draft]:
    """A tokenizer's config with no vocabulary is a fault, unless its class needs none."""
    configs = [f.details.text or "" for f in draft.files if f.name == TOKENIZER_CONFIG]
    if not configs or draft.is_partial or re.search("ByT5|Canine|Perceiver|auto_map", configs[0]):
        return []
    message = "tokenizer_config.json is here, but no vocabulary file is; download the rest of the tokenizer"
    return [replace(draft, problems=(Problem("tokenizer.json", "absent", message),))]


def _fetch_header(file: SourceFile) -> _Fetched:
    with file.open() as stream:
        header = read_header(stream).raw
    # Fine-tunes can share a header, and each must keep its own size and hash.
    key = hashlib.sha256(header + f"{file.size} {file.sha256}".encode()).hexdigest()
    return _Fetched(file, FileIdentity(key, file.size, file.sha256), header)
