"""From what the user typed to a model: a path, a stored `NAME[@REVISION][:FILE]`, or a Hub id, in that order."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from vocabdb.errors import InputError, TargetError, suggestion
from vocabdb.hub import open_client, parse_repo
from vocabdb.output.display import listed
from vocabdb.store.load import Loader
from vocabdb.store.reader import Reader
from vocabdb_ingest.assemble import roles
from vocabdb_ingest.assemble.classes import profile_of
from vocabdb_ingest.assemble.extract import Extraction, NoMemory
from vocabdb_ingest.assemble.model_files import assemble
from vocabdb_ingest.model.records import ModelFiles
from vocabdb_ingest.model.tokenizer import Tokenizer
from vocabdb_ingest.sources.base import Folder
from vocabdb_ingest.sources.folder import folders_at, printable

Target = str | os.PathLike[str]
_CACHED = 8
_NAMES_OFFERED = 20_000  # the suggestions come from the most downloaded, to stay quick


@dataclass(frozen=True)
class Model:
    """A resolved target."""

    name: str
    model_files: ModelFiles
    place: str  # equal for two files of one model
    file: str | None = None  # the file that the target named
    stored: dict[str, Any] | None = None  # its row of `revisions`
    base_model: str | None = None
    folder: Path | None = None

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise self.unreadable()
        return self.model_files.tokenizer

    def unreadable(self) -> InputError:
        problem = self.model_files.problems[0]
        where = self.name if self.file == problem.file else f"{self.name}/{problem.file}"
        return InputError(problem.reason, f"{where}: {problem.message}")

    def file_alone(self) -> "Model":
        """The named file as it stands, without the tokens that side files lay over it."""
        model_files = self.model_files
        own = next((file.tokenizer for file in model_files.files if file.name == self.file), None)
        if own is None:
            return self
        claims = roles.resolve(model_files.claims, own)
        tokenizer = roles.with_wrapping(own, claims, profile_of(model_files.config), model_files.config)
        files = tuple(replace(file, is_primary=file.name == self.file) for file in model_files.files)
        return replace(self, model_files=replace(model_files, files=files, tokenizer=tokenizer, claims=claims))


class Resolver:
    def __init__(self, reader: Reader, offline: bool, notify: Callable[[str], None]) -> None:
        self.loader = Loader(reader)
        self._reader = reader
        self._offline = offline
        self._notify = notify
        self._stored_model_files = lru_cache(_CACHED)(self.loader.model_files)
        self._from_hub = lru_cache(_CACHED)(self._fetch)
        self._parsed: dict[str, list[tuple[str, ModelFiles]]] = {}

    def one(self, target: Target) -> Model:
        first, *others = self.all(target)
        if others:
            names = listed([model.name for model in (first, *others)])
            raise TargetError(f"{target} holds several models ({names}); name one of them")
        for problem in first.model_files.problems if first.model_files.tokenizer else ():
            self._notify(f"{first.name} is read without {problem.file}: {problem.message}")
        return first

    def all(self, target: Target) -> Iterator[Model]:
        """At least one model: a tree or a repo can hold several."""
        text = os.fspath(target)
        if text and os.path.lexists(text):
            found = self._at_path(Path(text))
        elif stored := self.stored(printable(text)):
            found = iter([stored])
        else:
            found = iter(self._from_hub(printable(text)))
        first = next(found, None)
        if first is None:
            raise TargetError(f"{text} holds no tokenizer file; `vocabdb ingest --help` lists the formats")
        yield first
        yield from found

    def _at_path(self, path: Path) -> Iterator[Model]:
        for folder in folders_at(path):
            own = path / folder.subfolder if path.is_dir() else path.parent
            for suffix, model_files in self._bundles_in(folder):
                name = printable(str(path / folder.subfolder / suffix))
                yield Model(name, model_files, os.path.abspath(own), folder.named, folder=own)

    def _bundles_in(self, folder: Folder) -> list[tuple[str, ModelFiles]]:
        extraction = Extraction(folder, NoMemory())
        key = extraction.whole_key
        bundles = self._parsed.get(key) or [(draft.suffix, assemble(draft)) for draft in extraction.drafts()]
        self._parsed = dict([*self._parsed.items(), (key, bundles)][-_CACHED:])
        return bundles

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
        rows = self._reader.dicts("SELECT * FROM _stored_revisions WHERE model = ?", [name])
        if revision is None:
            return next((row for row in rows if row["is_latest"]), None)
        matches = [row for row in rows if row["revision"].startswith(revision)]
        if len(matches) == 1:
            return matches[0]
        if matches or (rows and not rows[0]["origin"].startswith("hub:")):
            problem = "several revisions that start with" if matches else "no revision"
            raise TargetError(f"{name} has {problem} {revision}; `vocabdb log {name}` lists them")
        return None

    def _fetch(self, text: str) -> list[Model]:
        from vocabdb.ingest.jobs import hub_folders

        address, _, file = text.rpartition(":") if parse_repo(text) is None else (text, "", "")
        repo = parse_repo(address)
        hint = self.suggestion_for(text)
        # A bare word that is near a stored name is a slip, not one of the Hub's few ids with no owner.
        if repo is None or (hint and "/" not in repo[0]):
            raise TargetError(f"{text} is no path and no stored model.{hint or ' `vocabdb ls` lists them.'}")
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
                )
                for f in folders
                for _, model_files in self._bundles_in(f)
            ]
        except InputError as error:
            raise TargetError(f"{text} is no path and no stored model, and {error}.{hint}") from error

    def suggestion_for(self, text: str) -> str:
        query = f"SELECT model FROM _latest ORDER BY downloads DESC NULLS FIRST LIMIT {_NAMES_OFFERED}"
        return suggestion(text, self._reader.column(query))


def _readings_of(text: str) -> Iterator[tuple[str, str | None, str | None]]:
    """The ways to read a stored target as name, revision and file. A whole name such as `llama3:8b` is first."""
    before_file, _, file = text.rpartition(":")
    for rest, named_file in ((text, None), (before_file, file)):
        name, _, revision = rest.rpartition("@")
        if rest:
            yield rest, None, named_file
        if name and revision:
            yield name, revision, named_file
