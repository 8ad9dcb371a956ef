"""Resolves what the user typed to a model: first as a path, then as a stored `NAME[@REVISION][:FILE]` or a Hub id."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cachedmethod

from vocabdb.disk.scratch import extend_with_hole, scratch_folder
from vocabdb.errors import InputError, TargetError, suggestion
from vocabdb.hub import hub_folders, open_client, parse_repo
from vocabdb.loaders.protocol import Loader
from vocabdb.store import catalogue
from vocabdb.store.load import StoredModels
from vocabdb.store.reader import Reader
from vocabdb.text import listed
from vocabdb_data import EXAMPLES
from vocabdb_ingest import (
    FetchedFolder,
    Folder,
    Model,
    ModelFiles,
    ParsedFile,
    SourceFile,
    archive_holding,
    cached_folders,
    fetch_folder,
    folders_at,
    hub_cache_root,
    models_in,
    ollama_folders,
    ollama_root,
    parse_folder,
    printable,
)

Target = str | os.PathLike[str]
_CACHED = 8
_NAMES_OFFERED = 20_000  # the suggestions come from the most downloaded, to stay quick
_OUTDATED = {
    "behind": "its repo has a newer commit, which `vocabdb sync` has still to fetch",
    "broken": "the tokenizer of its repo's newest commit cannot be read",
    "removed": "its repo's newest commit has no tokenizer",
    "renamed": "its repo has been renamed",
    "deleted": "its repo has been deleted or made private",
}


class Resolver:
    """Finds and loads the model that a path, a stored `NAME[@REVISION][:FILE]` or a Hub id names."""

    def __init__(self, reader: Reader, offline: bool, notify: Callable[[str], None]) -> None:
        self.stored_models = StoredModels(reader)
        self.last_parsed: dict[str, ParsedFile] = {}  # the files of the last folder, by the hash of their content
        self._reader = reader
        self._offline = offline
        self._notify = notify
        self._stored_model_files = lru_cache(_CACHED)(self.stored_models.model_files)
        self._from_hub = lru_cache(_CACHED)(self._fetch)
        self._parsed: LRUCache[str, list[ModelFiles]] = LRUCache(_CACHED)
        self._lock = threading.Lock()

    def one(self, target: Target) -> Model:
        """Return the model that `target` (a path, a stored name or a Hub id) names, and raise if it names several.

        A folder that holds a tokenizer is that model, whatever checkpoints its subfolders hold.
        """
        first, *others = self._outermost(target)
        if others:
            names = listed([model.name for model in (first, *others)])
            raise TargetError(f"{target} holds several models ({names}); name one of them")
        for problem in first.model_files.problems if first.model_files.tokenizer else ():
            self._notify(f"{first.name} is read without {problem.file}: {problem.message}")
        return first

    def holds_several(self, target: Target) -> bool:
        return len(self._outermost(target)) > 1

    def _outermost(self, target: Target) -> list[Model]:
        models = self.all(target)
        first = next(models)
        is_top = first.model_files.tokenizer and first.source and not first.source.subfolder
        return [first, *takewhile(lambda model: not (is_top and model.source and model.source.subfolder), models)]

    def with_vocabulary(self, target: Target) -> Model:
        model = self.one(target)
        if model.model_files.tokenizer is None:
            raise model.unreadable()
        return model

    def with_vocabulary_or_template(self, target: Target) -> Model:
        model = self.one(target)
        if model.model_files.tokenizer is None and not model.model_files.is_lone_template:
            raise model.unreadable()
        return model

    def pair(self, a: Target, b: Target) -> tuple[Model, Model]:
        """Return the two models to compare. If `a` and `b` are two files of one model, each is read on its own."""
        first, second = self.one(a), self.one(b)
        is_one_model = first.place == second.place and first.file != second.file
        is_one_model &= not (first.model_files.is_lone_template or second.model_files.is_lone_template)
        return (first.file_alone(), second.file_alone()) if is_one_model else (first, second)

    def all(self, target: Target) -> Iterator[Model]:
        """Yield every model at `target` (a path, a stored name or a Hub id), and raise if there is none.

        A folder tree or a repo can hold several.
        """
        text = os.fspath(target)
        if archive := archive_holding(Path(text)):
            found = self._in_archive(archive, Path(text))
        elif text and os.path.lexists(text):
            found = self._at_path(Path(text))
        elif stored := self.stored(printable(text)):
            found = iter([stored])
            self._warn_if_outdated(stored.name)
        else:
            found = iter(self._from_hub(printable(text)))
        first = next(found, None)
        if first is None:
            raise TargetError(f"{text} holds no tokenizer file; `vocabdb ingest --help` lists the formats")
        yield first
        yield from found

    def _warn_if_outdated(self, name: str) -> None:
        if status := catalogue.status_of(self._reader, name):
            self._notify(f"{name} is shown as it was stored; {_OUTDATED[status]}")

    def _in_archive(self, archive: Path, wanted: Path) -> Iterator[Model]:
        """Yield the models at or under `wanted`, which is the path of `archive` or a path that goes on inside it."""
        from vocabdb.wheels.folders import archive_folders

        try:
            folders = archive_folders(archive)
        except InputError as error:
            raise TargetError(f"{printable(str(archive))}: {error}") from error
        for folder in folders:
            own = archive / folder.subfolder
            if not own.is_relative_to(wanted) and own != wanted.parent:
                continue
            for model_files in self._models_in(folder):
                path = own / model_files.suffix
                if path.is_relative_to(wanted):
                    yield Model(
                        printable(str(path)), model_files, folder.provenance.origin, folder.named, source=folder
                    )

    def _at_path(self, path: Path) -> Iterator[Model]:
        for folder in folders_at(path):
            own = path / folder.subfolder if path.is_dir() else path.parent
            for model_files in self._models_in(folder):
                name = printable(str(path / folder.subfolder / model_files.suffix))
                yield Model(name, model_files, os.path.abspath(own), folder.named, folder=own, source=folder)

    def _models_in(self, folder: Folder) -> list[ModelFiles]:
        return self._assemble(fetch_folder(folder))

    @cachedmethod(lambda self: self._parsed, key=lambda _, folder: folder.key, lock=lambda self: self._lock)
    def _assemble(self, folder: FetchedFolder) -> list[ModelFiles]:
        files, folder = parse_folder(folder)
        self.last_parsed = {file.identity.content_key: file for file in files if not file.details.is_read_by_name}
        return models_in(files, folder)

    def stored(self, text: str) -> Model | None:
        for name, revision, file in _readings_of(text):
            if row := self.revision_row(name, revision):
                return self.model_at(row, text, file)
        return None

    def model_at(self, row: dict[str, Any], name: str, file: str | None = None) -> Model:
        model_files = self._stored_model_files(row["bundle_hash"])
        model = Model(name, model_files, row["bundle_hash"], file, row, row["base_model"])
        vocabularies = [entry.name for entry in model_files.files if entry.tokenizer]
        if file is not None and file not in vocabularies:
            raise TargetError(f"{row['model']} has no vocabulary file {file}; it has {listed(vocabularies, 5)}")
        return model if file in (None, model_files.primary.name) else model.file_alone()

    def revision_row(self, name: str, revision: str | None) -> dict[str, Any] | None:
        rows = catalogue.revision_rows(self._reader, name)
        if revision is None:
            return next((row for row in rows if row["is_latest"]), None)
        matches = [row for row in rows if row["revision"].startswith(revision)]
        matches = [row for row in matches if row["revision"] == revision] or matches  # version 1.1 beside 1.13
        if len(matches) == 1:
            return matches[0]
        if matches or (rows and not rows[0]["origin"].startswith("hub:")):
            problem = "several revisions that start with" if matches else "no revision"
            raise TargetError(f"{name} has {problem} {revision}; `vocabdb log {name}` lists them")
        return None

    def _fetch(self, text: str) -> list[Model]:
        address, _, file = text.rpartition(":") if parse_repo(text) is None else (text, "", "")
        repo = parse_repo(address)
        hint = self.suggestion_for(text)
        if text.startswith("package:"):
            hint = " Only `vocabdb ingest` fetches a package; then name one of the models that it stores."
        # A bare word that is near a stored name is a slip, not one of the Hub's few ids with no owner.
        if repo is None or (hint and "/" not in repo[0]):
            raise TargetError(
                f"there is no file, folder or stored model named {text}.{hint or ' `vocabdb ls` lists them.'}"
            )
        try:
            client = open_client(self._offline)
            self._notify(f"fetching {address} from the Hub")
            folders = [replace(folder, named=file or None) for folder in hub_folders(client, *repo)]
            return [
                Model(
                    text if len(folders) == 1 else f.name,
                    model_files,
                    address,
                    f.named,
                    None,
                    f.provenance.base_model,
                    source=f,
                )
                for f in folders
                for model_files in self._models_in(f)
            ]
        except InputError as error:
            raise TargetError(f"there is no file, folder or stored model named {text}, and {error}.{hint}") from error

    def source_of(self, model: Model) -> Folder:
        """Return the folder with the original files of `model`: for a stored model, where it was ingested from."""
        if model.source is not None:
            return model.source
        row = model.stored or {}
        if row["origin"].startswith("snapshot:"):
            raise TargetError(f"this needs the files of {model.name}, and a snapshot holds none; name a path")
        wanted = {(file.name, file.identity.size) for file in model.model_files.files}
        for folder in self._folders_from(row["source"], row["origin"], row["revision"]):
            if wanted <= {(file.name, file.size) for file in folder.files}:
                return folder
        raise TargetError(f"this needs the files of {model.name}, and {row['origin']} no longer has them; name a path")

    def _folders_from(self, source: str, origin: str, revision: str) -> Iterable[Folder]:
        if source == "hub":
            return hub_folders(open_client(self._offline), origin.removeprefix("hub:"), revision)
        if source in ("archive", "package"):
            from vocabdb.wheels.folders import folders_from

            return folders_from(origin, revision, self._offline, self._notify)
        if source in ("hf-cache", "ollama"):
            found = cached_folders(hub_cache_root()) if source == "hf-cache" else ollama_folders(ollama_root())
            own = (f for f in found if isinstance(f, Folder) and f.provenance.origin == origin)
            return (folder for folder in own if folder.provenance.revision in (None, revision))
        path = EXAMPLES / origin.removeprefix("example/") if source == "example" else Path(origin)
        return islice(folders_at(path), 1) if path.exists() else ()

    def suggestion_for(self, text: str) -> str:
        return suggestion(text, catalogue.popular_names(self._reader, _NAMES_OFFERED))

    def require_stored(self, model: str) -> list[dict[str, Any]]:
        """Return the stored revisions of `model`, oldest first, or raise TargetError if no model has that name."""
        if rows := catalogue.revision_rows(self._reader, model):
            return rows
        hint = self.suggestion_for(model) or " `vocabdb ls` lists them."
        raise TargetError(f"no stored model is named {model}.{hint}")

    def revisions_to_remove(self, name: str) -> list[dict[str, Any]]:
        if rows := catalogue.revision_rows(self._reader, name):
            return rows
        model, _, revision = name.rpartition("@")
        if model and revision and (row := self.revision_row(model, revision)):
            return [row]
        raise TargetError(f"no stored model is named {name}, so nothing was removed.{self.suggestion_for(name)}")


def _readings_of(text: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each way to parse `NAME[@REVISION][:FILE]` as (name, revision, file).

    The whole text as a name comes first, since a name such as `llama3:8b` may hold a colon.
    """
    before_file, _, file = text.rpartition(":")
    for rest, named_file in ((text, None), (before_file, file)):
        name, _, revision = rest.rpartition("@")
        if rest:
            yield rest, None, named_file
        if name and revision:
            yield name, revision, named_file


@contextmanager
def on_disk(model: Model, loaders: Sequence[Loader | None], resolver: Resolver) -> Iterator[Model]:
    """Yield `model` with its files on disk in `model.folder` if any of `loaders` needs that, and otherwise unchanged.

    The files of a stored or a Hub model are fetched into a temporary folder, from the path or repo that they came from.
    """
    if model.folder is not None or not any(each and each.needs_files and each.reads(model) for each in loaders):
        yield model
        return
    folder = resolver.source_of(model)
    with scratch_folder() as scratch:
        for file in fetch_folder(folder).files:
            path = scratch / file.name
            if not path.resolve().is_relative_to(scratch.resolve()) or not isinstance(file.content, bytes):
                continue
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as stream:
                stream.write(file.content)
                extend_with_hole(stream, file.identity.size)  # of a GGUF only the header came; the tensors are a hole
        yield replace(model, folder=scratch)


def files_at_hand(model: Model, resolver: Resolver) -> tuple[SourceFile, ...]:
    """Return the files at the model's source, or none if they are gone or a stored model's would need the Hub."""
    with suppress(InputError, TargetError):
        if model.source or (model.stored and model.stored["source"] in ("path", "hf-cache", "ollama")):
            return resolver.source_of(model).files
    return ()
