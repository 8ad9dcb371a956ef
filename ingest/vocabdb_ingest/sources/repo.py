"""The choice of which folders and GGUF files of a Hub repo to read as models."""

import posixpath
import re
from collections.abc import Iterable
from functools import partial

from vocabdb_ingest.errors import InputError, SourceError
from vocabdb_ingest.model.file_names import later_shards
from vocabdb_ingest.sources.base import Folder, Provenance, SourceFile, files_under
from vocabdb_ingest.sources.selection import files_by_folder, should_be_vocabulary

# Some repos hold hundreds of training checkpoints, each with a copy of the tokenizer.
MAX_SUBFOLDERS = 16
_MOST_PEEKS = 8
_PEEK_BYTES = 256 << 10  # the tokenizer's keys follow a few dozen short ones
_QUANTISATION = re.compile(r"(?i)(?<![a-z0-9])([it]?q\d\w*|b?fp?(8|16|32)|mxfp4\w*|\d{5}-of-\d{5})(?![a-z0-9])|[-._]")
_SIDE_GGUF = re.compile(r"(?i)imatrix|unet|vae|lora")
Files = dict[str, list[SourceFile]]  # by folder


def has_tokenizer_name(paths: Iterable[str]) -> bool:
    return any(should_be_vocabulary(posixpath.basename(path)) for path in paths)


def repo_folders(
    repo: str, files: Iterable[SourceFile], provenance: Provenance, is_partial: bool = False
) -> list[Folder]:
    """Return the folders of a Hub repo to read as models: the root if it has a vocabulary, or else the subfolders.

    If the root has a vocabulary, subfolders only hold exports of it. A repo's GGUFs are taken as quantisations of one
    model, wherever they lie. A header costs megabytes, so one GGUF stands for all, and none is read if the original
    tokenizer files are there too.
    """

    everything = list(files)

    def folder(name: str, own: Iterable[SourceFile]) -> Folder:
        tree = partial(files_under, name.removeprefix(repo).lstrip("/"), everything)
        return Folder(name, provenance, tuple(own), is_partial=is_partial, tree=tree)

    def gguf_folder(first: SourceFile) -> Folder:
        beside = next(own for own in by_folder.values() if first in own)
        shards = [file for file in beside if file.name in later_shards(first.name)]
        return Folder(repo, provenance, (first, *shards), is_partial=is_partial)

    by_folder = files_by_folder(everything)
    plain: Files = {}
    ggufs: Files = {}
    for path, own in by_folder.items():
        others = [file for file in own if not file.name.endswith(".gguf")]
        if has_tokenizer_name(file.name for file in others):
            plain[path] = others
        else:
            ggufs[path] = [file for file in own if should_be_vocabulary(file.name)]
    if "" in plain:
        return [folder(repo, plain[""])]
    kinds = _one_of_each_kind({"": ggufs.get("", [])} if plain else ggufs)
    if len(kinds) == 1 and not plain:
        return [gguf_folder(kinds[0])]
    if chosen := next(filter(_holds_tokenizer, kinds[:_MOST_PEEKS]), None):
        return [gguf_folder(chosen)]
    subfolders = [folder(f"{repo}/{path}", plain[path]) for path in list(plain)[:MAX_SUBFOLDERS]]
    return subfolders or [gguf_folder(file) for file in kinds[:1]]


def _one_of_each_kind(ggufs: Files) -> list[SourceFile]:
    """Return one GGUF of each set whose names differ only in quantisation, likeliest to hold a tokenizer first."""
    kinds: dict[str, SourceFile] = {}
    for file in (file for own in ggufs.values() for file in own):
        kinds.setdefault(_QUANTISATION.sub("", file.name), file)
    return sorted(kinds.values(), key=lambda file: _SIDE_GGUF.search(file.name) is not None)


def _holds_tokenizer(file: SourceFile) -> bool:
    try:
        return re.search(rb"tokenizer\.(ggml|chat_template)", file.head(_PEEK_BYTES)) is not None
    except SourceError:
        raise
    except (InputError, OSError):
        return False
