"""Fetches, parses and checks the models of one path or Hub repo, skipping the work whose result is already stored."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import msgspec

from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.rules import RULE_NAMES
from vocabdb.errors import InputError, VocabdbError
from vocabdb.ingest.memory import StoredMemory
from vocabdb.ingest.results import Failure, Job
from vocabdb.ingest.tasks import Prepared, check_and_try, prepare_folder
from vocabdb.process.pool import WorkerLostError
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store import catalogue
from vocabdb.store.load import StoredModels
from vocabdb.store.reader import Reader
from vocabdb_ingest import (
    CLASSES_WITHOUT_VOCABULARY,
    TOKENIZER_CONFIG,
    FetchedFolder,
    Folder,
    Problem,
    Provenance,
    SideFiles,
    fetch_folder,
    parse_folder,
)


@dataclass(frozen=True)
class Revision:
    """A version of a model that is about to be stored, and whose `name` may still change to avoid a clash.

    `is_named` means that the user chose the name, and `is_inherited` that the tokenizer is a base model's.
    """

    name: str
    provenance: Provenance
    facts: dict[str, Any]
    is_named: bool = False
    is_inherited: bool = False


@dataclass
class Outcome:
    """The models and the failures that came of reading one path or Hub repo."""

    job: Job
    models: list[tuple[Revision, Prepared]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # why a folder with a tokenizer's config gives no model


class Examiner:
    """Fetches, parses and checks the paths and Hub repos of one ingest or sync. It is safe to share between threads."""

    def __init__(self, reader: Reader, executor: Executor, deep: bool) -> None:
        self.memory = StoredMemory(reader)
        self._reader = reader
        self._stored_models = StoredModels(reader)
        self._executor = executor
        self._deep = deep
        self._prepared: dict[str, Prepared] = {}

    def forget(self) -> None:
        """Free the cached files and models that the last commit has saved to the store."""
        self.memory.forget()
        self._prepared = {key: found for key, found in self._prepared.copy().items() if found.result}

    def examine(self, job: Job) -> Outcome:
        outcome = Outcome(job)
        try:
            for folder in job.folders():
                self._examine_folder(folder, outcome)
        except InputError as error:
            return Outcome(job, failures=[Failure(job.source, None, error.reason, error.message)])
        except VocabdbError:
            raise
        except Exception as error:  # a fault of ours on one source must not cost the others
            message = f"vocabdb failed on it ({type(error).__name__}: {error}); please report this"
            return Outcome(job, failures=[Failure(job.source, None, "crashed", message)])
        return outcome

    def _examine_folder(self, folder: Folder, outcome: Outcome) -> None:
        job = outcome.job
        is_of_tree = folder.provenance.source in ("path", "archive", "package")
        source = job.source if is_of_tree or job.is_named else folder.name
        fetched = fetch_folder(folder, self.memory)
        models = self._models_in(fetched)
        has_config = any(file.name == TOKENIZER_CONFIG for file in fetched.files)
        if has_config and not any(prepared.facts or prepared.problems for _, prepared in models):
            outcome.passed_over.append(f"{source} is not stored: {_why_no_vocabulary(fetched)}")
        for suffix, prepared in models:
            outcome.failures += [Failure(source, p.file or None, p.reason, p.message) for p in prepared.problems]
            if prepared.facts:
                name = f"{folder.name}/{suffix}" if suffix else folder.name
                outcome.models.append((Revision(name, folder.provenance, prepared.facts, job.is_named), prepared))

    def _models_in(self, folder: FetchedFolder) -> list[tuple[str, Prepared]]:
        if not folder.files and not folder.problems:
            return []
        with self.memory.exclusive(f"prepare {folder.key}"):
            if known := self.known(folder.key, must_be_whole=True):
                return [("", known)]
            models = self._prepare(self.memory.with_known(folder))
            self._prepared |= {prepared.facts["bundle_hash"]: prepared for _, prepared in models if prepared.facts}
            return models

    def _prepare(self, folder: FetchedFolder) -> list[tuple[str, Prepared]]:
        try:
            files, models = self._executor.submit(prepare_folder, folder, RULE_NAMES, self._deep).result()
        except WorkerLostError as error:
            # The tokens are worth having even if the rules cannot run on them.
            files, models = self._executor.submit(prepare_folder, folder, (), False).result()
            for _, prepared in models:
                _note_unchecked(prepared, error)
        self.memory.add(files)
        return models

    def known(self, key: str, must_be_whole: bool = False) -> Prepared | None:
        """Return the model whose files have the hash `key`, if this run or the store has already parsed it, else None.

        Its findings are computed again if the stored ones are out of date, or not as deep as this run asks.
        """
        prepared = self._prepared.get(key) or self._stored(key, must_be_whole)
        if prepared is not None:
            self._prepared[key] = prepared
        return prepared

    def _stored(self, key: str, must_be_whole: bool) -> Prepared | None:
        row = catalogue.known_files(self._reader, key)
        if row is None or (must_be_whole and not row["is_whole"]):
            return None
        prepared = Prepared(row["facts"], msgspec.json.decode(row["problems"], type=tuple[Problem, ...]))
        is_whole = {*RULE_NAMES} <= {*row["rules"]} and (row["is_deep"] or not self._deep)
        if row["rules_version"] >= RULES_VERSION and is_whole:
            return prepared
        prepared.is_deep = self._deep or row["is_deep"]  # what `--deep` once asked for is kept up to date
        prepared.model_files = self._stored_models.model_files(key)
        context = RuleContext(prepared.model_files, CheckOptions(is_deep=prepared.is_deep))
        prepared.result, prepared.traits = self._executor.submit(check_and_try, context, RULE_NAMES).result()
        return prepared


def _why_no_vocabulary(folder: FetchedFolder) -> str:
    name = SideFiles(parse_folder(folder)[0]).config().tokenizer_class or ""
    if name in CLASSES_WITHOUT_VOCABULARY:
        return f"{name} has no vocabulary, since its ids are {CLASSES_WITHOUT_VOCABULARY[name]}"
    return f"it has {TOKENIZER_CONFIG}, but no vocabulary file in a format that vocabdb reads"


def _note_unchecked(prepared: Prepared, error: WorkerLostError) -> None:
    if prepared.model_files is not None:
        file = prepared.model_files.primary.name
        prepared.problems += (Problem(file, error.reason, f"it is stored unchecked: {error}"),)
