"""Questions about targets: paths, stored names and Hub ids. None of them stores anything."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vocabdb.api.querying import Querying
from vocabdb.check.findings import Finding
from vocabdb.errors import TargetError, UsageError
from vocabdb.store.search import Mode, token_condition

if TYPE_CHECKING:
    import pyarrow as pa

    from vocabdb.check.findings import CheckResult
    from vocabdb.compare.results import Diff, LogEntry, Match
    from vocabdb.encode.encoding import Encoders, Encoding
    from vocabdb.measure.overview import Overview
    from vocabdb.sync.report import RunReport
    from vocabdb.targets import Model, Resolver
    from vocabdb.workers.executor import IsolatedExecutor

Target = str | os.PathLike[str]
SIMILAR_VOCABULARIES = 12


class Examining(Querying):
    def __init__(self, path: Path, offline: bool, notify: Callable[[str], None]) -> None:
        super().__init__(path)
        self.offline = offline
        self._notify = notify

    @cached_property
    def _resolver(self) -> "Resolver":
        from vocabdb.targets import Resolver

        return Resolver(self._reader, self.offline, self._notify)

    @cached_property
    def _executor(self) -> "IsolatedExecutor":
        from vocabdb.workers.executor import IsolatedExecutor

        return IsolatedExecutor()

    @cached_property
    def _encoders(self) -> "Encoders":
        from vocabdb.encode.encoding import Encoders

        return Encoders()

    def check(
        self,
        target: Target,
        *,
        weights: Target | None = None,
        rows: int | None = None,
        libraries: Sequence[str] = (),
        select: Sequence[str] = (),
        ignore: Sequence[str] = (),
    ) -> list[Finding]:
        """The findings, errors first. `libraries` are readers such as `tokenizers==0.19.1`."""
        models = self.check_each(target, weights=weights, rows=rows, libraries=libraries, select=select, ignore=ignore)
        findings: list[Finding] = []
        for model in models:
            if model.error is not None:
                raise TargetError(model.error)
            findings += model.findings
        return findings

    def check_each(
        self,
        target: Target,
        *,
        weights: Target | None = None,
        rows: int | None = None,
        libraries: Sequence[str] = (),
        select: Sequence[str] = (),
        ignore: Sequence[str] = (),
    ) -> "Iterator[CheckResult]":
        """As `check`, but a result for each model under the target, the healthy ones too."""
        self._executor.warm_up(1)
        from vocabdb.check.checker import Checker, paired_rows
        from vocabdb.check.context import Library
        from vocabdb.check.running import choose_rules

        rules = [rule.name for rule in choose_rules(select, ignore)]
        readers = [Library.parse(text) for text in libraries]
        checker = Checker(self._reader, self._resolver, self._executor)
        return checker.check(self._resolver.all(target), rules, paired_rows(weights, rows), readers)

    def diff(self, a: Target, b: Target, *, texts: Sequence[str] = ()) -> "Diff":
        """`texts` are encoded on both sides, beside the built-in probes."""
        from vocabdb.compare.diff import full_diff

        first, second = self._resolver.one(a), self._resolver.one(b)
        if first.place == second.place and first.file != second.file:
            first, second = first.file_alone(), second.file_alone()
        findings = [self._quick_findings(model) for model in (first, second)]
        return full_diff(first, second, findings, self._encoders, texts)

    def _quick_findings(self, model: "Model") -> Sequence[Finding]:
        from vocabdb.check.context import RuleContext
        from vocabdb.check.running import choose_rules, run_rules

        return run_rules(RuleContext(model.model_files), choose_rules(deep=False)).findings

    def require_stored(self, model: str) -> None:
        """Raise TargetError, with the nearest names, unless a model is stored under exactly this name."""
        if not self._reader.column("SELECT 1 FROM _latest WHERE model = ?", [model]):
            hint = self._resolver.suggestion_for(model) or " `vocabdb ls` lists them."
            raise TargetError(f"{model} is no stored model.{hint}")

    def log(self, model: str) -> "list[LogEntry]":
        """The model's stored revisions, newest first."""
        from vocabdb.compare.log import log_entry, revision_rows

        self.require_stored(model)
        rows = revision_rows(self._reader, model)
        return [log_entry(self._resolver, *pair) for pair in zip([None, *rows], rows, strict=False)][::-1]

    def similar(
        self, target: Target, *, draft: bool = False, limit: int | None = SIMILAR_VOCABULARIES
    ) -> "list[Match]":
        """Stored models with the same, an extended or a near vocabulary; with `draft`, its draft models.

        `limit` bounds the base vocabularies that are compared, nearest first. A cut is announced.
        """
        from vocabdb.compare.similar import find_similar, shortlist

        model = self._resolver.one(target)
        vocabularies = shortlist(self._reader, model)
        if limit and len(vocabularies) > limit:
            self._notify(f"cut to the nearest {limit} of {len(vocabularies):,} vocabularies; --limit 0 compares all")
        return find_similar(self._reader, self._resolver.loader, model, vocabularies[: limit or None], draft)

    def encode(self, target: Target, text: str, add_special_tokens: bool = True) -> list[int]:
        """Raises CannotEncodeError where the files do not hold enough to encode exactly."""
        return self._encoders.ids(self._resolver.one(target), text, add_special_tokens)

    def encoding(self, target: Target, text: str, add_special_tokens: bool = True, trace: bool = False) -> "Encoding":
        """As `encode`, with the tokens, the round trip and, on request, the text after each stage."""
        return self._encoders.encoding(self._resolver.one(target), text, add_special_tokens, trace)

    def token_bytes(self, target: Target) -> list[bytes | None]:
        """By id, with None for an id that has no token."""
        return list(self.byte_table(target)["bytes"].to_pylist())

    def byte_table(self, target: Target) -> "pa.Table":
        """`id`, `bytes` and `kind`, with a row for every id from 0 to the highest."""
        from vocabdb.measure.overview import byte_table

        return byte_table(self._resolver.one(target))

    def tokens(
        self,
        target: Target,
        search: str | None = None,
        mode: Mode = "substring",
        *,
        kinds: Sequence[str] = (),
        ids: tuple[int, int] | None = None,
        duplicates: bool = False,
    ) -> "pa.Table":
        """The tokens in id order, narrowed by each argument that is given. `ids` includes both ends."""
        from vocabdb.measure.overview import tokens_where

        conditions = [] if search is None else [token_condition(search, mode)]
        return tokens_where(self._resolver.one(target), conditions, kinds, ids, duplicates)

    def overview(self, target: Target) -> "Overview":
        from vocabdb.measure.overview import overview_of

        return overview_of(self._resolver.one(target))

    def report(self, run: int | None = None) -> "RunReport":
        """What a run changed; by default the latest."""
        from vocabdb.sync.report import report_of

        row = self._reader.first("SELECT * FROM runs WHERE run = coalesce(?, run) ORDER BY run DESC LIMIT 1", [run])
        if row is None:
            raise UsageError(f"there is no run {run or 'yet'}; `vocabdb runs` lists them")
        return report_of(self._reader, self._resolver, row)
