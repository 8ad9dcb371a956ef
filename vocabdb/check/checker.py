"""The `check` command's driver: it gathers each model's base, weights and loaders, and then runs the rules on it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from vocabdb.check.baseline import Baseline
from vocabdb.check.bases import adapted_name, base_of, is_adapter
from vocabdb.check.context import CheckOptions, Peers, RuleContext
from vocabdb.check.findings import CheckResult
from vocabdb.check.rules.vocabulary.patterns import known_vocabulary
from vocabdb.check.rules.weights import is_mostly_another_vocabulary
from vocabdb.check.rules.weights.wrong_tokenizer import FILLED_SHARE
from vocabdb.check.running import run_in_scope, run_named_rules
from vocabdb.errors import InputError
from vocabdb.hub import is_repo_id
from vocabdb.loaders.default import default_stops
from vocabdb.store.catalogue import models_of_size, pipelines_with_merges
from vocabdb.store.load import pipeline_from
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver, files_at_hand, on_disk
from vocabdb.text import quoted
from vocabdb.weights.files import has_weights_on_disk
from vocabdb.weights.results import RowFacts
from vocabdb_ingest import (
    Model,
    ModelFiles,
    Pipeline,
    SourceFile,
    adapter_rows,
    broken_weights,
)

# A vocabulary file that is unreadable for one of these reasons is a finding. For any other, the check cannot run.
_STUB_REASONS = ("lfs-pointer", "html-page", "error-page", "empty", "cut-off", "absent")
_READING_ROWS = {"wrong-tokenizer", "untrained-token"}


@dataclass(frozen=True)
class Request:
    """One run of `check`: the `rules` to run with their `options`, the weights to read, and the baseline."""

    rules: Sequence[str]
    options: CheckOptions
    rows: tuple[int, str] | None = None
    weights: Path | None = None
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Checker:
    reader: Reader
    resolver: Resolver
    executor: Executor
    notify: Callable[[str], None]

    def check(self, models: Iterator[Model], request: Request) -> Iterator[CheckResult]:
        first = list(islice(models, 2 if request.baseline else 0))
        for model in chain(first, models):
            try:
                result = self._check(model, request)
            except InputError as error:
                result = CheckResult(model.name, error=str(error))
            yield request.baseline.without_known(result, len(first) == 1) if request.baseline else result

    def _check(self, model: Model, request: Request) -> CheckResult:
        model_files = model.model_files
        options = request.options
        is_stub = any(problem.reason in _STUB_REASONS for problem in model_files.problems)
        if not (model_files.tokenizer or is_stub or model.needs_no_vocabulary or model_files.is_lone_template):
            raise model.unreadable()
        if model_files.is_lone_template and (options.loaders or request.rows):
            raise InputError(
                "no-tokenizer", f"{model.name} is only a chat template, and these options need a model's folder"
            )
        base = options.base if options.base and is_adapter(model_files) else base_of(model, self.resolver)
        context = self.context(model, model_files, base, replace(options, base=_bare(options.base)), request.rows)
        if not model_files.is_lone_template and model.file is None:
            broken = broken_weights(files_at_hand(model, self.resolver))
            context = replace(context, peers=replace(context.peers, broken_weights=tuple(broken)))
        if model_files.tokenizer and not _READING_ROWS.isdisjoint(request.rules):
            context = replace(context, row_facts=self._row_facts(model, base, context, request))
        try:
            check = self._run(model, context, request.rules)
        except InputError as error:
            raise InputError(error.reason, f"{model.name}: {error}") from error
        primary = model_files.primary.name if model_files.tokenizer else None
        ran = "".join(f"; run in {each}" for each in options.loaders if each.is_real and each.reads(model))
        return replace(check, description=_described(model) + ran, primary_file=primary, folder=model.folder)

    def _row_facts(self, model: Model, base: Model | None, context: RuleContext, request: Request) -> RowFacts | None:
        """Read the model's embedding weights for signs of a wrong tokenizer or untrained tokens; None if none are read.

        Without `--weights`, only weights on local disk are read. An adapter that saved no embedding uses its base
        model's.
        """
        saved = context.peers.adapter_rows
        owner = base if base and saved and saved[0] is None else model
        files = files_at_hand(owner, self.resolver)
        if not request.weights and (request.rows or not has_weights_on_disk(owner, self.resolver)):
            return None
        from vocabdb.weights.embeddings import EmbeddingCheck  # a check without weights must not wait for `gguf`

        with_weights = replace(model, source=self.resolver.source_of(owner)) if files else model
        return EmbeddingCheck(self.reader, self.resolver, self.notify).facts(with_weights, request.weights)

    def _run(self, model: Model, context: RuleContext, rules: Sequence[str]) -> CheckResult:
        """Run `rules` on a model in a worker process, or in this process if `--with` names a loader to run.

        Such loaders cannot be sent to a worker. A worker then only tests first that the model crashes no native
        library.
        """
        if not any(loader.is_real for loader in context.options.loaders):
            return self.executor.submit(run_in_scope, context, rules, model.name).result()
        self.executor.submit(run_named_rules, RuleContext(context.model_files), ["encoding-fails"]).result()
        with on_disk(model, context.options.loaders, self.resolver) as placed:
            return run_in_scope(replace(context, folder=placed.folder), rules, model.name)

    def context(
        self,
        model: Model,
        model_files: ModelFiles,
        base: Model | None,
        options: CheckOptions,
        rows: tuple[int, str] | None = None,
    ) -> RuleContext:
        """Build the input of the rules from `model_files`, the `base` model and related models in the database.

        `rows` is the embedding's row count and its source, if the user gave `--weights` or `--rows`.
        """
        peers = Peers(base_model=_bare(base) if base and base.model_files.tokenizer else None)
        if is_adapter(model_files):
            peers = _of_adapter(peers, model_files, files_at_hand(model, self.resolver))
            rows = rows or _rows_of_adapter(peers)
        if rows:
            model_files = replace(model_files, embedding_rows=rows[0], rows_source=rows[1])
        peers = replace(peers, fitting=self._fitting(RuleContext(model_files)), patterns=self._patterns(model_files))
        return RuleContext(model_files, options, peers)

    def _fitting(self, context: RuleContext) -> tuple[str, ...]:
        rows = context.model_files.embedding_rows
        is_wrong = rows and context.model_files.tokenizer and is_mostly_another_vocabulary(context)
        return tuple(models_of_size(self.reader, rows * FILLED_SHARE, rows)) if rows and is_wrong else ()

    def _patterns(self, model_files: ModelFiles) -> tuple[tuple[str, Pipeline], ...]:
        tokenizer = model_files.tokenizer
        if not (tokenizer and tokenizer.merges and tokenizer.scheme.byte_level):
            return ()
        if (known := known_vocabulary(tokenizer)) and known.pattern:  # then the store need not be opened
            return ()
        stored = pipelines_with_merges(self.reader, tokenizer.merges.key)
        return tuple((row["model"], pipeline_from(row["stages"])) for row in stored)


def _bare(model: Model | None) -> Model | None:
    """Return a copy of `model` that can be sent to a worker process, which its `source` cannot. None stays None."""
    return model and Model(model.name, model.model_files, "base", model.file)


def _of_adapter(peers: Peers, model_files: ModelFiles, files: Sequence[SourceFile]) -> Peers:
    if peers.base_model is None:
        name = adapted_name(model_files) or ""
        step = f"--against {name} fetches it from the Hub" if is_repo_id(name) else "name it with --against"
        return replace(peers, lacks_base=f"its base model {quoted(name)} is not at hand; {step}")
    return replace(peers, base_stops=default_stops(peers.base_model)[0], adapter_rows=adapter_rows(files))


def _rows_of_adapter(peers: Peers) -> tuple[int, str] | None:
    """Return the row count of the embedding that an adapter saved, or else of its base model's, and the count's source.

    The result is None if the base model, the adapter's weights or the count is unknown.
    """
    if peers.base_model is None or peers.adapter_rows is None:
        return None
    own, file = peers.adapter_rows
    rows = own or peers.base_model.model_files.embedding_rows
    return (rows, file if own else f"those of {peers.base_model.name}, since {file} has none") if rows else None


def _described(model: Model) -> str:
    tokenizer = model.model_files.tokenizer
    if model.model_files.is_lone_template:
        return "a chat template alone"
    if tokenizer is None:
        return model.needs_no_vocabulary or "no readable vocabulary"
    return f"{model.model_files.primary.name}, {tokenizer.algorithm}, {tokenizer.size:,} ids"
