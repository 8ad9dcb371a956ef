"""Which folders of a Hub repo are models."""

import posixpath
from collections.abc import Iterable

from vocabdb_ingest.sources.base import Folder, Provenance, SourceFile
from vocabdb_ingest.sources.selection import should_be_vocabulary
from vocabdb_ingest.sources.tree import files_by_folder

# Some repos hold hundreds of training checkpoints, each with a copy of the tokenizer.
MAX_SUBFOLDERS = 16


def has_tokenizer_name(paths: Iterable[str]) -> bool:
    return any(should_be_vocabulary(posixpath.basename(path)) for path in paths)


def repo_folders(
    repo: str, files: Iterable[SourceFile], provenance: Provenance, is_partial: bool = False
) -> list[Folder]:
    """The root if it has a vocabulary, since subfolders then hold exports of it; otherwise the subfolders."""
    found = {
        path: _with_one_gguf(own)
        for path, own in files_by_folder(files).items()
        if has_tokenizer_name(file.name for file in own)
    }
    plain = [path for path, own in found.items() if not any(_is_gguf(file) for file in own)]
    # A repo of GGUFs may keep each quantisation in a folder; they share one tokenizer.
    if "" in found or (found and not plain):
        return [Folder(repo, provenance, tuple(next(iter(found.values()))), is_partial=is_partial)]
    return [
        Folder(f"{repo}/{path}", provenance, tuple(found[path]), is_partial=is_partial)
        for path in plain[:MAX_SUBFOLDERS]
    ]


def _is_gguf(file: SourceFile) -> bool:
    return file.name.endswith(".gguf")


def _with_one_gguf(files: list[SourceFile]) -> list[SourceFile]:
    """A header costs megabytes, so only one is read, and none where the source files are there too."""
    others = [file for file in files if not _is_gguf(file)]
    if has_tokenizer_name(file.name for file in others):
        return others
    return [file for file in files if should_be_vocabulary(file.name) and "imatrix" not in file.name][:1] or files
