"""Reading the original files of a model that `fix` repairs, and choosing and copying the files of the result."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from vocabdb.disk.backups import cache_holding
from vocabdb.disk.scratch import extend_with_hole
from vocabdb.edits.draft import Draft
from vocabdb.errors import InputError
from vocabdb.loaders.ollama.settings import commands_of_store, is_stored
from vocabdb.repair.destination import NewFile, holding
from vocabdb_ingest import (
    MODEL_CONFIG,
    MODELFILE,
    OLLAMA_LAYERS,
    SENTENCE_MODULES,
    FetchedFolder,
    Folder,
    LocalFile,
    Model,
    ModelFiles,
    ParsedFile,
    SourceFile,
    fetch_folder,
    header_in,
    is_side_file,
    later_shards,
    modelfile_of,
    read_header,
    tensors_start,
)

_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".npz")
_LARGEST_OTHER_FILE = 64 << 20
# Processors load these subfolders by a name that no config holds.
_PROCESSOR_PARTS = ("_tokenizer", "_processor", "language_model")


@dataclass(frozen=True)
class Source:
    """The original, unedited files of the model that `fix` repairs.

    `contents` holds the bytes of the files that a repair may edit (of a GGUF, only the header). `others` names the
    files beside them that are only copied.
    """

    files: dict[str, SourceFile]
    contents: dict[str, bytes]
    ggufs: frozenset[str]
    others: list[str]
    blank: Draft
    mode: int | None  # of the primary file, which a new file gets too
    is_folder: bool  # and not a lone file, whose neighbours are no part of it

    @classmethod
    def of(cls, model: Model, folder: Folder) -> "Source":
        fetched = fetch_folder(folder)
        own = model.model_files
        names = {file.name for file in own.files} | {problem.file for problem in own.problems}
        ggufs = frozenset(file.name for file in own.files if file.format == "gguf")
        contents = _contents_of(fetched, names, ggufs)
        # A file that the folder's configs describe is a part of that folder's model.
        is_described = not ggufs and not names.isdisjoint((MODEL_CONFIG, SENTENCE_MODULES))
        is_whole_folder = (folder.named is None or is_described) and not own.suffix
        tree = folder.tree() if is_whole_folder and folder.tree else ()
        files = {file.name: file for file in (*tree, *folder.files)}
        others = _others(files, contents, ggufs, is_whole_folder)
        mode = files[own.primary.name].mode if own.tokenizer else None
        blank = _blank_draft(fetched, own, names)
        return cls(files, contents, ggufs, others, blank, mode, is_whole_folder or folder.named is None)

    def draft(self, parsed: Mapping[str, ParsedFile]) -> Draft:
        """Return an editable in-memory copy of the model's files; `parsed` holds files that need not be parsed again.

        For a model in Ollama's store, the layers become a Modelfile, from which `ollama create` can rebuild the model.
        """
        draft = Draft(dict(self.contents), self.blank.folder, self.blank.spare_bytes, dict(parsed))
        if self.ggufs and is_stored(draft.model_files):
            text = modelfile_of(commands_of_store(draft.model_files))
            draft.contents = {name: self.contents[name] for name in self.contents if name not in OLLAMA_LAYERS}
            draft.set_text(MODELFILE, text)
        return draft

    @property
    def skipped(self) -> list[str]:
        """The names of the original files that the repaired copy leaves out; a wholly omitted subfolder is `name/`."""
        copied = {*self.contents, *self.others}
        folders = {_top(name) for name in copied}
        left = (name for name in self.files if name not in copied and self.is_folder)
        return sorted({name if "/" not in name or _top(name) in folders else f"{_top(name)}/" for name in left})

    def copies(self, draft: Draft) -> dict[str, NewFile]:
        """Return every file of the repaired copy by name, in the order in which to write them.

        The vocabulary files come last, so that a folder which has a vocabulary file also has all the other files.
        """
        others = {name: NewFile(partial(self._copy, name), self._mode(name)) for name in self.others}
        return others | {name: self._own_file(name, draft) for name in _in_order(draft)}

    def changes(self, draft: Draft) -> dict[str, NewFile]:
        changed = (name for name in _in_order(draft) if draft.contents[name] != self.contents.get(name))
        return {name: self._own_file(name, draft) for name in changed}

    def outlines(self, draft: Draft) -> dict[str, NewFile]:
        """Return the edited files for a trial load, with each GGUF's tensors replaced by a sparse run of zeros.

        When it loads a vocabulary, llama.cpp only checks that the file is long enough for its tensors.
        """
        files = {name: holding(content) for name, content in draft.contents.items()}
        for name in self.ggufs:
            files[name] = NewFile(partial(self._outline, name, draft.contents[name]))
            files |= {shard: NewFile(partial(self._outline, shard, None)) for shard in later_shards(name)}
        return {name: file for name, file in files.items() if name in self.files or name in draft.contents}

    def require_unchanged(self, names: list[str], folder: str) -> None:
        """Raise InputError if a file in `names` has changed on disk since it was read, or has appeared in `folder`."""
        for name in names:
            old = self.contents.get(name)
            read = self.files[name].head(len(old) + (name not in self.ggufs)) if old is not None else None
            if read != old or (old is None and os.path.lexists(os.path.join(folder, name))):
                raise InputError("unreadable", f"{name} changed during the repair; run the command again")

    def require_same_headers(self) -> None:
        """Raise InputError if a GGUF's header has changed since it was read: tensors are copied from the old offset."""
        self.require_unchanged([name for name in self.ggufs if not self.files[name].is_remote], "")

    def _mode(self, name: str) -> int | None:
        return self.files[name].mode if name in self.files else self.mode and self.mode & 0o666

    def _own_file(self, name: str, draft: Draft) -> NewFile:
        content = draft.contents[name]
        if name not in self.ggufs:
            return holding(content, self._mode(name))
        is_changed = content != self.contents[name]
        return NewFile(
            partial(self._gguf, name, content) if is_changed else partial(self._copy, name), self._mode(name)
        )

    def _copy(self, name: str, target: IO[bytes], start: int = 0) -> None:
        """Copy the original file `name` to `target`, from the byte offset `start` on.

        The bytes before `start` are read too, since a download is checked against the hash of the whole file.
        """
        for chunk in self.files[name].chunks():
            target.write(chunk[start:])
            start = max(0, start - len(chunk))

    def _gguf(self, name: str, header: bytes, target: IO[bytes]) -> None:
        target.write(_padded(header))
        self._copy(name, target, len(_padded(self.contents[name])))

    def _outline(self, name: str, header: bytes | None, target: IO[bytes]) -> None:
        if (old := self.contents.get(name)) is None:
            with self.files[name].open() as stream:
                old = read_header(stream).raw
        target.write(_padded(header or old))
        extend_with_hole(target, target.tell() + max(0, self.files[name].size - len(_padded(old))))


def _padded(header: bytes) -> bytes:
    return header.ljust(tensors_start(header_in(header)), b"\0")


def _in_order(draft: Draft) -> list[str]:
    return sorted(draft.contents, key=lambda name: not is_side_file(name))


def _top(name: str) -> str:
    return name.partition("/")[0]


def _needed(files: dict[str, SourceFile], contents: dict[str, bytes]) -> Iterator[str]:
    """Yield the names of the files to copy along with a repaired tokenizer.

    They are the small files at the top of the folder, and everything, weights included, in subfolders that are part of
    the model: those that a config names, Python packages and a processor's parts.
    """
    configs = (content for name, content in contents.items() if is_side_file(name) and name.endswith(".json"))
    named = {_top(text.removeprefix("./")) for content in configs for text in _paths_in(content)}
    code = {_top(name) for name in files if name.endswith("/__init__.py")}
    for name, file in files.items():
        is_part = _top(name) in named | code or _top(name).endswith(_PROCESSOR_PARTS)
        if (is_part if "/" in name else _is_small(file)) and _is_own(file):
            yield name


def _paths_in(content: bytes) -> set[str]:
    """Return the strings in the JSON config `content` that may name a subfolder, such as `path` in modules.json."""
    found: set[str] = set()

    def note(pairs: dict[str, Any]) -> None:
        keys = (key for key in pairs if key.endswith(("path", "folder", "dir")) and "name_or_path" not in key)
        found.update(pairs[key] for key in keys if isinstance(pairs[key], str))

    with suppress(ValueError, RecursionError):
        json.loads(content, object_hook=note)
    return found


def _is_small(file: SourceFile) -> bool:
    return not file.name.endswith((*_WEIGHTS, ".gguf")) and file.size <= _LARGEST_OTHER_FILE


def _is_own(file: SourceFile) -> bool:
    """Return whether `file` is safe to copy: not a link to something outside the model's folder or a model cache.

    A link may point to any file of the user's, which must not be passed on as a part of the model.
    """
    if not isinstance(file, LocalFile):
        return True
    root = file.path.parents[file.name.count("/")]
    return file.path.is_file() and bool(file.path.resolve().is_relative_to(root.resolve()) or cache_holding(file.path))


def _contents_of(fetched: FetchedFolder, names: set[str], ggufs: frozenset[str]) -> dict[str, bytes]:
    contents = {}
    for file in fetched.files:
        if file.name in names and isinstance(file.content, bytes):
            contents[file.name] = header_in(file.content).raw if file.name in ggufs else file.content
    return contents


def _others(
    files: dict[str, SourceFile], contents: dict[str, bytes], ggufs: frozenset[str], is_whole_folder: bool
) -> list[str]:
    """Return the names of the files that a copy needs and that no edit touches, such as the weights."""
    others = [name for name in _needed(files, contents) if name not in contents] if is_whole_folder else []
    return others + [shard for name in sorted(ggufs) for shard in later_shards(name) if shard in files]


def _blank_draft(fetched: FetchedFolder, own: ModelFiles, names: set[str]) -> Draft:
    problems = tuple(problem for problem in fetched.problems if problem.file in names)
    spare = {file.name: file.identity.size - file.details.least_size for file in own.files if file.details.least_size}
    return Draft({}, replace(fetched, files=(), problems=problems), spare)
