"""The reading and hashing of a folder's files, before parsing. A file whose hash is known need not be parsed again."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, SourceError, cut_off
from vocabdb_ingest.formats.gguf import least_size
from vocabdb_ingest.formats.gguf_header import MAGIC, read_header
from vocabdb_ingest.model.digests import value_key
from vocabdb_ingest.model.file_names import is_side_file, is_template_file, later_shards
from vocabdb_ingest.model.records import READER_VERSION, Details, FileIdentity, ParsedFile, Problem
from vocabdb_ingest.sources.base import Folder, SourceFile
from vocabdb_ingest.sources.selection import select_files
from vocabdb_ingest.weights import OverLimitWeightsError, find_embedding_rows

# A GGUF up to this size is mostly header, and is hashed whole like any other file.
_WHOLE_GGUF_BYTES = 64 << 20


@dataclass(frozen=True)
class FetchedFile:
    name: str
    identity: FileIdentity
    content: bytes | ParsedFile  # parsed, where it is known already


@dataclass(frozen=True)
class FetchedFolder:
    """A folder's tokenizer files, read and hashed, with a Problem for each file that could not be read."""

    files: tuple[FetchedFile, ...]
    problems: tuple[Problem, ...] = ()
    named: str | None = None  # the file that the user named as primary
    weights: tuple[int, str] | None = None  # embedding rows, and the checkpoint that shows them
    is_partial: bool = False  # only some files were downloaded, so a missing file is no fault

    @property
    def key(self) -> str:
        """The content hash of the folder, which is also the `ModelFiles.key` if all its files belong to one model."""
        return self.key_of(self.files)

    def key_of(self, files: Sequence[FetchedFile | ParsedFile]) -> str:
        contents = {file.name: file.identity.content_key for file in files}
        broken = sorted(problem.file for problem in self.problems)
        return value_key([READER_VERSION, contents, broken, self.named, self.weights, self.is_partial])


class Memory:
    """A cache that avoids re-reading files, keyed by the hashes that the Hub lists. This base class caches nothing."""

    def fetched(self, file: SourceFile, fetch: Callable[[], FetchedFile]) -> FetchedFile:
        return fetch()

    def measured(self, file: SourceFile, measure: Callable[[], Details]) -> Details:
        """Return cached facts about a checkpoint or its index, such as the embedding rows, or else call `measure`."""
        return measure()


def fetch_folder(folder: Folder, memory: Memory | None = None) -> FetchedFolder:
    if folder.error is not None:
        return FetchedFolder((), (Problem("", "unreadable", folder.error),))
    memory = memory or Memory()
    selection = select_files(folder)
    files, problems = [], []
    for file in selection.readable:
        try:
            files.append(memory.fetched(file, partial(_fetch, file)))
        except SourceError:
            raise
        except InputError as error:
            problems.append(Problem(file.name, error.reason, error.message))
        except OSError as error:
            problems.append(Problem(file.name, "unreadable", f"{error.strerror or error}; check the file and its link"))
    try:
        weights = find_embedding_rows(selection.weights, memory.measured)
    except OverLimitWeightsError as error:
        weights = None
        problems = [*problems, error.problem]
    problems += _shard_problems(files, folder)
    return FetchedFolder(tuple(files), tuple(problems), folder.named, weights, folder.is_partial)


def _shard_problems(files: Sequence[FetchedFile], folder: Folder) -> Iterator[Problem]:
    """Yield a Problem for each shard of a split GGUF, after the first, that is missing or cut off.

    A remote shard is not opened, since that would cost requests.
    """
    for first in (file.name for file in files if later_shards(file.name) and not folder.is_partial):
        present = {file.name: file for file in folder.files}
        for name in later_shards(first):
            try:
                _require_whole_shard(present.get(name))
            except InputError as error:
                yield Problem(name, error.reason, error.message)


def _require_whole_shard(shard: SourceFile | None) -> None:
    if shard is None or not shard.size:
        raise InputError("absent", "this shard of the GGUF is missing; download it too")
    if not shard.is_remote:
        with shard.open() as stream:
            needed = least_size(read_header(stream)) or 0
        if shard.size < needed:
            raise cut_off(f"it has {shard.size:,} bytes, and its tensors end at {needed:,}")


def _fetch(file: SourceFile) -> FetchedFile:
    if (file.is_remote and file.name.endswith(".gguf")) or (
        file.size > _WHOLE_GGUF_BYTES and not file.is_remote and file.head(len(MAGIC)) == MAGIC
    ):
        return _fetch_header(file)
    is_small = is_side_file(file.name) or is_template_file(file.name)
    (limits.SIDE_FILE_BYTES if is_small else limits.FILE_BYTES).enforce(file.size)
    content = file.read()
    digest = hashlib.sha256(content).hexdigest()
    return FetchedFile(file.name, FileIdentity(digest, len(content), digest, file.git_id), content)


def _fetch_header(file: SourceFile) -> FetchedFile:
    with file.open() as stream:
        header = read_header(stream).raw
    # Fine-tunes can share a header, and each must keep its own size and hash.
    key = hashlib.sha256(header + f"{file.size} {file.sha256}".encode()).hexdigest()
    return FetchedFile(file.name, FileIdentity(key, file.size, file.sha256, file.git_id), header)
