"""An editable in-memory copy of a model's files (a `Draft`), and the basic edits to it."""

import hashlib
import json
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from vocabdb.edits.json_text import identity, large_span, patched
from vocabdb_ingest import (
    FetchedFile,
    FetchedFolder,
    FileIdentity,
    ModelFiles,
    ParsedFile,
    Tokenizer,
    header_in,
    models_in,
    parse_folder,
    retyped,
    with_values,
)

Arguments = ParamSpec("Arguments")
_FORMATS = ("tokenizer.json", "sentencepiece", "gguf", "vocab.json", "vocab.txt")


class CannotRepairError(Exception):
    """A repair's edit cannot be made. The message is a full sentence that tells the user why."""


@dataclass
class Draft:
    """An editable in-memory copy of a model's tokenizer and config files, which is parsed again after edits.

    `contents` maps file names to bytes; for a GGUF it holds only the header. `folder` holds what no edit changes, such
    as the number of embedding rows. `spare_bytes` says how much longer each GGUF is than its header and tensors need.
    """

    contents: dict[str, bytes]
    folder: FetchedFolder = field(default_factory=lambda: FetchedFolder(()))
    spare_bytes: dict[str, int] = field(default_factory=dict)
    parsed: dict[str, ParsedFile] = field(default_factory=dict)  # by the hash of their content
    _assembled: tuple[dict[str, bytes], ModelFiles] | None = None
    _patched: dict[str, bytes] = field(default_factory=dict)  # what `document` last wrote to each file

    @property
    def model_files(self) -> ModelFiles:
        if self._assembled is None or self._assembled[0] != self.contents:
            self._assembled = (dict(self.contents), self.assemble(self.folder.named))
        return self._assembled[1]

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise CannotRepairError("No vocabulary can be read.")
        return self.model_files.tokenizer

    @property
    def _outline(self) -> ModelFiles:
        """The parsed files, possibly out of date, for callers that need only their formats and read errors.

        An edit made through `document` changes neither, so it does not force a new parse here.
        """
        if self._assembled is None or self._assembled[0].keys() != self.contents.keys():
            return self.model_files
        changed = (name for name, content in self.contents.items() if content != self._assembled[0][name])
        is_current = all(self._patched.get(name) is self.contents[name] for name in changed)
        return self._assembled[1] if is_current else self.model_files

    def names_of(self, format: str) -> list[str]:
        """Return the names of the model's vocabulary files that have the given `format`, such as "gguf"."""
        return [file.name for file in self._outline.files if file.tokenizer and file.format == format]

    def assemble(self, named: str | None) -> ModelFiles:
        files = []
        for name, content in self.contents.items():
            key = hashlib.sha256(content).hexdigest()
            files.append(FetchedFile(name, FileIdentity(key, len(content)), self.parsed.get(key, content)))
        parsed, folder = parse_folder(replace(self.folder, files=tuple(files), named=named))
        self.parsed = {file.identity.content_key: file for file in parsed}
        return next(iter(models_in([*map(self._with_tensors, parsed)], folder)), ModelFiles("", (), None))

    def _with_tensors(self, file: ParsedFile) -> ParsedFile:
        if file.details.least_size is None:
            return file
        size = file.details.least_size + self.spare_bytes.get(file.name, 0)
        return replace(file, identity=FileIdentity(file.identity.content_key, size))

    def vocabularies(self, *formats: str) -> dict[str, Tokenizer]:
        """Return each vocabulary file's tokenizer by file name, for `formats` or by default all editable formats."""
        files = self.model_files.files
        return {file.name: file.tokenizer for file in files if file.tokenizer and file.format in (formats or _FORMATS)}

    def text(self, name: str) -> str:
        return self.contents[name].decode(json.detect_encoding(self.contents[name]))

    def set_text(self, name: str, text: str) -> None:
        self.contents[name] = text.encode()

    @contextmanager
    def document(self, name: str, keeping: str | None = None) -> Iterator[dict[str, Any]]:
        """Yield the JSON file `name` as a dict, and save changes to the dict on exit; a missing file is made if needed.

        `keeping` is the dotted path of a value that the caller will not touch, such as `model.merges`. If that value is
        large, it is swapped for a placeholder string so that it need not be parsed.
        """
        if any(problem.file == name for problem in self._outline.problems):
            raise CannotRepairError(f"{name} cannot be read, so it cannot be edited.")
        old = self.text(name) if name in self.contents else None
        kept = ""
        stand_in = f'"{secrets.token_hex()}"'
        if old and keeping and (span := large_span(old, keeping)):
            old, kept = old[: span.start] + stand_in + old[span.stop :], old[span]
        document = json.loads(old or "{}")
        before = identity(document)
        yield document
        if old is None and document:
            self.set_text(name, json.dumps(document, ensure_ascii=False, indent=2) + "\n")
        elif old is not None and identity(document) != before:
            self.set_text(name, patched(old, document).replace(stand_in, kept))
            self._patched[name] = self.contents[name]

    @contextmanager
    def pieces(self, name: str) -> Iterator[Any]:
        """Yield the SentencePiece file `name` as a ModelProto, and save changes to it on exit."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        model = ModelProto.FromString(self.contents[name])
        yield model
        if model != ModelProto.FromString(self.contents[name]):
            self.contents[name] = model.SerializeToString()

    def keys(self, name: str) -> dict[str, Any]:
        """Return the `tokenizer.*` metadata of the GGUF file `name`, with that prefix removed from the keys."""
        values = header_in(self.contents[name]).values
        return {key.removeprefix("tokenizer."): value for key, value in values.items() if key.startswith("tokenizer.")}

    def set_keys(self, name: str, values: Mapping[str, Any]) -> None:
        """Set `tokenizer.*` keys, given without that prefix, in the GGUF `name`; a None value deletes the key."""
        self.contents[name] = with_values(self.contents[name], {f"tokenizer.{k}": v for k, v in values.items()})


Edit = Callable[[Draft], None]


def edit(function: Callable[Concatenate[Draft, Arguments], None]) -> Callable[Arguments, Edit]:
    """Decorate `function(draft, ...)` so that it is called in two steps, as `function(...)(draft)`.

    A check rule chooses an edit and its arguments long before there are files in memory (a `Draft`) to apply it to.
    """

    @wraps(function)
    def planned(*arguments: Arguments.args, **options: Arguments.kwargs) -> Edit:
        return lambda draft: function(draft, *arguments, **options)

    return planned


@edit
def together(draft: Draft, *edits: Edit | None) -> None:
    for each in filter(None, edits):
        each(draft)


@edit
def set_keys(draft: Draft, file: str, values: Mapping[str, Any]) -> None:
    draft.set_keys(file, values)


@edit
def retype_keys(draft: Draft, file: str) -> None:
    """Rewrite a GGUF's token-id and boolean keys with the value types that llama.cpp requires."""
    draft.contents[file] = with_values(draft.contents[file], retyped(header_in(draft.contents[file])))


@edit
def set_values(draft: Draft, file: str, values: Mapping[str, Any]) -> None:
    with draft.document(file) as document:
        document |= values


@edit
def save_plainly(draft: Draft, file: str) -> None:
    """Re-save `file` as UTF-8 without a byte order mark; a merges file also loses its trailing blank lines."""
    text = draft.text(file)
    is_merges = any(each.name == file and each.format == "merges" for each in draft.model_files.files)
    draft.set_text(file, text.rstrip() + ("\r\n" if "\r\n" in text else "\n") if is_merges else text)


@edit
def drop_keys(draft: Draft, file: str, keys: Collection[str]) -> None:
    with draft.document(file) as document:
        for key in keys:
            document.pop(key, None)
