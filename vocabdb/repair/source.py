"""The files of the model that is repaired, and their copies."""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

from vocabdb.editing.draft import Draft
from vocabdb.errors import InputError
from vocabdb.repair.destination import Write, holding
from vocabdb.targets import Model
from vocabdb_ingest import Folder, SourceFile, fetch_folder, header_in, is_side_file, tensors_start

_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".npz")
_LARGEST_OTHER_FILE = 64 << 20
_CHUNK = 4 << 20


@dataclass(frozen=True)
class Source:
    """`contents` are the model's own files, as a draft holds them. `others` lie beside them, and are only copied."""

    files: dict[str, SourceFile]
    contents: dict[str, bytes]
    ggufs: frozenset[str]
    others: list[str]
    blank: Draft

    @classmethod
    def of(cls, model: Model, folder: Folder) -> "Source":
        fetched, own = fetch_folder(folder), model.model_files
        names = {file.name for file in own.files} | {problem.file for problem in own.problems}
        ggufs = frozenset(file.name for file in own.files if file.format == "gguf")
        contents = {f.name: f.content for f in fetched.files if f.name in names and isinstance(f.content, bytes)}
        contents |= {name: header_in(contents[name]).raw for name in ggufs}
        files = {file.name: file for file in folder.files}
        is_whole_folder = folder.named is None and not own.suffix
        others = [name for name, file in files.items() if is_whole_folder and name not in contents and _is_small(file)]
        problems = tuple(problem for problem in fetched.problems if problem.file in names)
        return cls(files, contents, ggufs, others, Draft({}, replace(fetched, files=(), problems=problems)))

    def draft(self) -> Draft:
        return replace(self.blank, contents=dict(self.contents))

    @property
    def skipped(self) -> list[str]:
        has_folder = self.blank.folder.named is None
        return sorted(name for name in self.files if has_folder and name not in (*self.contents, *self.others))

    def copies(self, draft: Draft, with_tensors: bool = True) -> dict[str, Write]:
        """The vocabulary files come last, so that a folder with one of them has all the rest."""
        copies: dict[str, Write] = {name: partial(self._copy, name) for name in self.others if with_tensors}
        for name in sorted(draft.contents, key=lambda name: not is_side_file(name)):
            content = draft.contents[name]
            copies[name] = partial(self._gguf, name, content, with_tensors) if name in self.ggufs else holding(content)
        return copies

    def _copy(self, name: str, target: IO[bytes], start: int = 0) -> None:
        file = self.files[name]
        with file.open() as stream:
            stream.seek(start)
            shutil.copyfileobj(stream, target, _CHUNK)
            if stream.tell() != file.size:
                raise InputError("unreadable", f"{name} changed while it was copied; run the command again")

    def _gguf(self, name: str, header: bytes, with_tensors: bool, target: IO[bytes]) -> None:
        if header == self.contents[name] and with_tensors:
            self._copy(name, target)
            return
        start = min(tensors_start(header_in(self.contents[name])), self.files[name].size)
        target.write(header.ljust(tensors_start(header_in(header)), b"\0"))
        if with_tensors:
            self._copy(name, target, start)
        else:  # llama.cpp only checks that the file is long enough for them
            target.truncate(target.tell() + self.files[name].size - start)


def _is_small(file: SourceFile) -> bool:
    is_weights = file.name.endswith((*_WEIGHTS, ".gguf"))
    return not is_weights and 0 < file.size <= _LARGEST_OTHER_FILE
