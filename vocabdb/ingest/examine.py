"""From a source to checked bundles, doing only the work that the store has not seen done."""

import json
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import CheckResult, Finding
from vocabdb.check.rules import RULES_VERSION
from vocabdb.check.running import choose_rules, in_display_order
from vocabdb.errors import InputError, VocabdbError
from vocabdb.ingest.memory import StoredMemory
from vocabdb.ingest.results import Failure, Job
from vocabdb.store.load import Loader
from vocabdb.store.reader import Reader
from vocabdb.workers.executor import WorkerLostError
from vocabdb.workers.tasks import assemble_and_check, check_context
from vocabdb_ingest.assemble.extract import Extraction, parse_file
from vocabdb_ingest.assemble.grouping import Draft
from vocabdb_ingest.model.records import ModelFiles, ParsedFile, Problem
from vocabdb_ingest.sources.base import Folder, Provenance


@dataclass(eq=False)
class Examined:
    """A bundle's facts. `bundle` and `check` are set while the store lacks them."""

    facts: dict[str, Any]
    problems: tuple[Problem, ...]
    model_files: ModelFiles | None = None
    check: CheckResult | None = None


@dataclass(frozen=True)
class Revision:
    """A revision that has yet to get its final name."""

    name: str
    provenance: Provenance
    facts: dict[str, Any]
    is_named: bool = False
    is_inherited: bool = False


@dataclass
class Outcome:
    job: Job
    models: list[tuple[Revision, Examined]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


class Examiner:
    """Safe to share between threads."""

    def __init__(self, reader: Reader, executor: Executor, deep: bool) -> None:
        self.memory = StoredMemory(reader)
        self._reader = reader
        self._loader = Loader(reader)
        self._executor = executor
        self._cheap_rules = [rule.name for rule in choose_rules(deep=False)]
        self._costly_rules = [rule.name for rule in choose_rules() if deep and rule.is_costly]
        self._examined: dict[str, Examined] = {}
        self._costly_findings: dict[str, list[Finding]] = {}

    def forget(self) -> None:
        """Drop what the last commit has stored."""
        self.memory.forget()
        self._examined = {key: found for key, found in self._examined.copy().items() if found.check}
        self._costly_findings = {}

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
        source = job.source if folder.provenance.source == "path" or job.is_named else folder.name
        for suffix, examined in self._models_in(Extraction(folder, self.memory, self._parse)):
            outcome.failures += [Failure(source, p.file, p.reason, p.message) for p in examined.problems]
            if examined.facts:
                name = f"{folder.name}/{suffix}" if suffix else folder.name
                revision = Revision(name, folder.provenance, examined.facts, job.is_named)
                outcome.models.append((revision, examined))

    def _parse(self, content: bytes, name: str) -> ParsedFile:
        return self._executor.submit(parse_file, content, name).result()

    def _models_in(self, extraction: Extraction) -> Iterator[tuple[str, Examined]]:
        if known := self.known(extraction.whole_key):
            yield "", known
            return
        for draft in extraction.drafts():
            if not draft.has_vocabulary:
                yield draft.suffix, Examined({}, draft.problems)
                continue
            with self.memory.exclusive(f"assemble {draft.key}"):
                examined = self._examined[draft.key] = self.known(draft.key) or self._assemble(draft)
            yield draft.suffix, examined

    def known(self, key: str) -> Examined | None:
        """A bundle that needs no parsing, with fresh findings if the stored ones are stale or too shallow."""
        with self.memory.exclusive(f"look up {key}"):
            examined = self._examined.get(key) or self._stored(key)
            if examined is not None:
                self._examined[key] = examined
            return examined

    def _stored(self, key: str) -> Examined | None:
        query = "SELECT facts, problems FROM _stored_bundles WHERE bundle_hash = ?"
        row = self._reader.first(query, [key]) if self._reader.manifest.files("bundles") else None
        if row is None:
            return None
        problems = msgspec.json.decode(row["problems"], type=tuple[Problem, ...])
        examined = Examined(json.loads(row["facts"]), problems)
        query = "SELECT rules_version, rules FROM _stored_checks WHERE bundle_hash = ?"
        done = self._reader.first(query, [key]) or {"rules_version": 0, "rules": []}
        if done["rules_version"] >= RULES_VERSION and {*self._cheap_rules, *self._costly_rules} <= {*done["rules"]}:
            return examined
        context = RuleContext(self._loader.model_files(key))
        check = self._executor.submit(check_context, context, self._cheap_rules).result()
        # What `--deep` once asked for is kept up to date.
        costly = [rule.name for rule in choose_rules() if rule.is_costly and rule.name in done["rules"]]
        return replace(examined, check=self._deepened(check, context, self._costly_rules or costly))

    def _assemble(self, draft: Draft) -> Examined:
        try:
            model_files, facts, check = self._executor.submit(assemble_and_check, draft, self._cheap_rules).result()
            check = self._deepened(check, RuleContext(model_files), self._costly_rules)
            return Examined(facts, model_files.problems, model_files, check)
        except WorkerLostError as error:
            # The tokens are worth having even if the rules cannot run on them.
            model_files, facts, check = self._executor.submit(assemble_and_check, draft, ()).result()
            unchecked = Problem(model_files.primary.name, error.reason, f"it is stored unchecked: {error}")
            return Examined(facts, (*model_files.problems, unchecked), model_files, check)

    def _deepened(self, check: CheckResult, context: RuleContext, rules: list[str]) -> CheckResult:
        """Costly rules look at the tokenizer alone, so they run once for all the bundles that share it."""
        if not rules:
            return check
        key = context.tokenizer.key
        with self.memory.exclusive(f"deepen {key}"):
            findings = self._costly_findings.get(key, self._stored_findings(key, rules))
            if findings is None:
                findings = list(self._executor.submit(check_context, context, rules).result().findings)
            self._costly_findings[key] = findings
        return replace(check, rules=(*check.rules, *rules), findings=in_display_order([*check.findings, *findings]))

    def _stored_findings(self, tokenizer_key: str, rules: list[str]) -> list[Finding] | None:
        row = self._reader.first(
            """SELECT findings FROM _stored_checks
            WHERE tokenizer_hash = ? AND rules_version = ? AND list_has_all(rules, ?) LIMIT 1""",
            [tokenizer_key, RULES_VERSION, rules],
        )
        return None if row is None else [Finding.from_row(f) for f in row["findings"] if f["rule"] in rules]
