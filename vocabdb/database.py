"""The Python API: `connect()` and the class `Database`, whose methods delegate to the other packages.

Methods import what they need when they run: a plain query must not wait for Arrow or the tokenizer libraries.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from vocabdb.check.findings import Finding, findings_of, uses_named
from vocabdb.errors import StoreError
from vocabdb.hub import open_client
from vocabdb.ingest.results import IngestResult
from vocabdb.progress import Progress
from vocabdb.store import catalogue
from vocabdb.store.catalogue import Column, columns_of
from vocabdb.store.reader import Consume, Params, Reader
from vocabdb.store.search import Mode, find_query, token_condition

if TYPE_CHECKING:
    import pyarrow as pa

    from vocabdb.check.checker import Checker
    from vocabdb.check.excerpts import Excerpt
    from vocabdb.check.explain import Explanation
    from vocabdb.check.findings import CheckResult
    from vocabdb.check.weights import Weighing
    from vocabdb.compare.family import Relative
    from vocabdb.compare.results import Diff, LogEntry, Match
    from vocabdb.compare.upgrade import Upgrade
    from vocabdb.datasets.audit.auditor import Auditor
    from vocabdb.datasets.audit.results import Audit
    from vocabdb.datasets.cost import Cost
    from vocabdb.ingest.guests import Address
    from vocabdb.ingest.run import Run
    from vocabdb.inspect.decoding import Decoding
    from vocabdb.inspect.encoding import Encoding, LoadedModels
    from vocabdb.inspect.merge_tree import MergeTree
    from vocabdb.inspect.normalizing import Normalization
    from vocabdb.inspect.overview import Checked, Overview
    from vocabdb.inspect.prompt import Messages, Prompt
    from vocabdb.inspect.sql import Tokeniser
    from vocabdb.inspect.template_matrix import TemplateMatrix
    from vocabdb.inspect.why import Why
    from vocabdb.loaders import NamedLoaders
    from vocabdb.process.pool import IsolatedExecutor
    from vocabdb.repair.fix import FixPlan
    from vocabdb.repair.results import Converted, Fixed, Undone
    from vocabdb.snapshots import Published, Pulled
    from vocabdb.store.upkeep import Compaction
    from vocabdb.store.verify import Damage
    from vocabdb.store.writer import Writer
    from vocabdb.sync.nightly import SyncResult
    from vocabdb.sync.report import RunReport
    from vocabdb.sync.scope import Scope
    from vocabdb.targets import Resolver
    from vocabdb.weights.embeddings import EmbeddingCheck
    from vocabdb_ingest import Model


Target = str | os.PathLike[str]
Data = Mapping[str, Target] | None
Result = TypeVar("Result")
SIMILAR_VOCABULARIES = 12
DEFAULT_WAIT_SECONDS = 60.0
WORKER_TASKS = "vocabdb.ingest.tasks"


class Database:
    """A database of tokenizers in a folder. It is safe to share between threads; each query sees the newest commit.

    A method's `target` is a model: a path, a stored `NAME[@REVISION][:FILE]` or a Hub id.
    """

    def __init__(self, path: Path, offline: bool, notify: Callable[[str], None], wait: float) -> None:
        self.path = path
        self.offline = offline
        self._notify = notify
        self._wait = wait
        self._reader = Reader(path, tokenise=self._tokenise)
        self._data_readers: set[Reader] = set()

    @property
    def generation(self) -> int:
        """A number that rises with each commit to the database, by any process. Reading it costs one `stat`."""
        return self._reader.manifest.generation

    def count_stale(self) -> int:
        """Count the models whose stored findings an older release made. `recheck` renews them."""
        return catalogue.count_stale(self._reader)

    def sql(self, query: str, params: Params = None, limit: int | None = None, *, data: Data = None) -> "pa.Table":
        """Run one SELECT and return at most `limit` rows. `params` is a list for `?`, or a dict for `$name`.

        `data` maps view names to data files of your own, which the query can then read.
        """
        with self._reading(data) as reader:
            return reader.arrow(query, params, limit)

    def rows(self, query: str, params: Params = None, *, data: Data = None) -> list[dict[str, Any]]:
        """Run one SELECT as `sql` does, and return each row as a dict of plain Python values."""
        with self._reading(data) as reader:
            return reader.dicts(query, params)

    def stream(self, query: str, params: Params, consume: Consume[Result], *, data: Data = None) -> Result:
        """Run one SELECT and return `consume(column_names, rows)`, where `rows` is an iterator. JSON comes parsed."""
        with self._reading(data) as reader:
            return reader.stream(query, params, consume)

    @contextmanager
    def _reading(self, data: Data) -> Iterator[Reader]:
        """Yield a `Reader` for SQL on the store, in which the user's files in `data` are views too.

        The user's files get a connection of their own, so that no other query can read them.
        """
        if not data:
            yield self._reader
            return
        from vocabdb.datasets.views import views_of

        reader = Reader(self.path, tokenise=self._tokenise, views=views_of(data))
        self._data_readers.add(reader)
        try:
            yield reader
        finally:
            self._data_readers.discard(reader)
            reader.close()

    def _tokenise(self, function: str, models: "pa.ChunkedArray", values: "pa.ChunkedArray") -> "pa.Array":
        return self._tokeniser(function, models, values)

    def interrupt(self, thread_id: int) -> None:
        """Cancel the query that the thread `thread_id` is running, if any. The query raises QueryError there."""
        for reader in (self._reader, *self._data_readers):
            reader.interrupt(thread_id)

    def find(self, text: str, mode: Mode = "exact", model: str | None = None) -> "pa.Table":
        """Return the stored tokens that match `text`. `mode` is `exact`, `substring`, `regex` or `hex` (bytes)."""
        return self.sql(find_query(text, mode, model))

    def schema(self, view: str | None = None) -> list[Column]:
        return columns_of(self._reader, view)

    def schema_sql(self) -> str:
        """Return the statements that open this database in any DuckDB client, with no copy."""
        from vocabdb.store.statements import live_script

        self._require_store()
        return live_script(self.path)

    def check(
        self,
        target: Target,
        *,
        weights: Target | None = None,
        rows: int | None = None,
        libraries: Sequence[str] = (),
        select: Sequence[str] = (),
        ignore: Sequence[str] = (),
        loaders: Sequence[Target] = (),
        against: Target | None = None,
        baseline: Target | None = None,
        uses: Sequence[str] = (),
        deep: bool = False,
    ) -> list[Finding]:
        """Check a model's tokenizer for faults, and return the findings, errors first.

        `libraries` are releases to predict for, such as `tokenizers==0.19.1`; `loaders` are real programs to ask, as
        with `--with`. `against` is the model's base or last release. Findings in the `baseline` file are left out.
        `uses` (`tools`, `training`) raise the severity of what harms that job. `deep` lists every unreachable token.
        """
        models = self.check_each(
            target,
            weights=weights,
            rows=rows,
            libraries=libraries,
            select=select,
            ignore=ignore,
            loaders=loaders,
            against=against,
            baseline=baseline,
            uses=uses,
            deep=deep,
        )
        return findings_of(models)

    def check_each(
        self,
        target: Target,
        *,
        weights: Target | None = None,
        rows: int | None = None,
        libraries: Sequence[str] = (),
        select: Sequence[str] = (),
        ignore: Sequence[str] = (),
        loaders: Sequence[Target] = (),
        against: Target | None = None,
        baseline: Target | None = None,
        uses: Sequence[str] = (),
        deep: bool = False,
    ) -> "Iterator[CheckResult]":
        """Check as `check` does, but yield a result for each model in the folder or repo `target`, sound ones too."""
        self._executor.warm_up(1)
        from vocabdb.check.baseline import Baseline
        from vocabdb.check.checker import Request
        from vocabdb.check.context import CheckOptions
        from vocabdb.check.running import choose_rules
        from vocabdb.weights.files import paired_rows

        request = Request(
            rules=[rule.name for rule in choose_rules(select, ignore)],
            rows=paired_rows(weights, rows),
            options=CheckOptions(
                loaders=self._loaders.named(libraries, loaders),
                base=None if against is None else self._resolver.with_vocabulary_or_template(against),
                uses=uses_named(uses),
                is_deep=deep or bool(select),
            ),
            weights=_path(weights),
            baseline=None if baseline is None else Baseline.read(Path(baseline)),
        )
        return self._checker.check(self._resolver.all(target), request)

    def explain(self, text: str, target: Target | None = None) -> "list[Explanation]":
        """Return the rules that could explain `text`, an error message or a symptom, the likeliest first.

        With a `target` model, each result says whether that model has the fault.
        """
        from vocabdb.check.explain import explain, explain_for

        return explain(text) if target is None else explain_for(text, self._resolver.one(target), self._checker)

    def fix(
        self,
        target: Target,
        into: Target | None = None,
        *,
        in_place: bool = False,
        trust: Target | None = None,
        libraries: Sequence[str] = (),
        loaders: Sequence[Target] = (),
        select: Sequence[str] = (),
        dry_run: bool = False,
        uses: Sequence[str] = (),
        pad_token: str | None = None,
        progress: Progress | None = None,
    ) -> "Fixed":
        """Repair a model's tokenizer files, as a copy `into` a folder or `in_place`, if the result can be verified.

        `trust` is the file or the other model to follow where files disagree. `uses` are as in `check`.
        `pad_token` is a token of the vocabulary to pad with.
        """
        from vocabdb.repair.fix import Request, destination_of, plan_fix

        folder = destination_of(into, in_place, dry_run)
        request = Request(
            into=folder,
            trust=trust,
            loaders=self._loaders.named(libraries, loaders),
            select=select,
            dry_run=dry_run,
            uses=uses_named(uses),
            pad_token=pad_token,
            progress=progress,
        )
        plan = plan_fix(self._resolver.one(target), request, self._checker)
        return plan.result if dry_run else plan.write(folder)

    def undo_fix(self, target: Target) -> "Undone":
        """Take back the latest `fix` in place of the folder or the file `target`, also one that was killed."""
        from vocabdb.repair.in_place import undo

        return undo(Path(target))

    def plan_fix(
        self,
        target: Target,
        *,
        trust: Target | None = None,
        select: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> "FixPlan":
        """Do a dry run of `fix`, and return a plan whose `write` saves the repair without working it out again."""
        from vocabdb.repair.fix import Request, plan_fix

        request = Request(Path(), trust, select=select, dry_run=True, progress=progress)
        return plan_fix(self._resolver.one(target), request, self._checker)

    def convert(
        self,
        target: Target,
        to: str,
        into: Target,
        *,
        library: str | None = None,
        loaders: Sequence[Target] = (),
        allow_loss: bool = False,
    ) -> "Converted":
        """Convert a tokenizer `to` `tokenizer.json`, `sentencepiece`, `tiktoken` or `gguf`, if its ids stay the same.

        The ids to match are those of `encode`, or of a `library` such as `transformers==5.27.1`. With `allow_loss` the
        result is written all the same, and the texts that differ are listed.
        """
        from vocabdb.repair.convert import convert

        release = self._loaders.one(library, None)
        real = self._loaders.named(loaders=loaders)
        return convert(self._resolver.with_vocabulary(target), to, Path(into), release, real, allow_loss)

    def weights(self, target: Target, *, weights: Target | None = None, verdict_only: bool = False) -> "Weighing":
        """Judge whether a model's weights were trained with its tokenizer, and find the untrained tokens.

        For a stored model, the result is stored too.
        """
        from vocabdb.check.weights import stored, weighing_of

        model = self._resolver.with_vocabulary(target)
        measured = self._embeddings.measure(model, _path(weights), verdict_only)
        return stored(model, weighing_of(model, measured), partial(self._writer, "weights"), self._notify)

    def cost(
        self,
        *sources: Target,
        models: Sequence[Target] = (),
        columns: Mapping[str, str] | None = None,
        raw: bool = False,
        text: str | None = None,
        progress: Progress | None = None,
        on_model: "Callable[[list[Cost]], None] | None" = None,
    ) -> "list[Cost]":
        """Count the tokens of files, folders, a `text` or a built-in sample, under `models` or every stored tokenizer.

        In a data set the rows' text is counted, or with `raw` the file as it is. `columns` are as in `audit`.
        `on_model` gets each tokenizer's results as soon as they are known.
        """
        from vocabdb.datasets.cost.ranking import Counting, priced_models
        from vocabdb.datasets.cost.texts import texts_at, typed_text

        texts = texts_at(sources, columns or {}, raw, self._notify) if sources or text is None else []
        texts += [] if text is None else [typed_text(text)]
        counting = Counting(texts, self._executor, self._notify, progress, on_model)
        return counting.costs(priced_models(models, texts, self._reader, self._resolver))

    def audit(
        self,
        *data: Target,
        model: Target,
        max_length: int | None = None,
        response_template: str | None = None,
        columns: Mapping[str, str] | None = None,
        weights: Target | None = None,
        library: str | None = None,
        ignore: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> "Audit":
        """Report a data set's lengths, loss masks and faults, as transformers would encode it to train `model`.

        `columns` maps a field such as `prompt` to the column that holds it. `progress` counts bytes.
        """
        from vocabdb.check.rules.in_data import rules_of_audit

        ignored = rules_of_audit(ignore)
        target = self._resolver.with_vocabulary(model)
        auditor = self._auditor(data, target, library, max_length, response_template, columns or {})
        untrained = None if "untrained-token" in ignored else self._embeddings.untrained(target, _path(weights))
        return auditor.audit(untrained, ignored, progress)

    def audit_row(
        self,
        *data: Target,
        model: Target,
        row: int,
        max_length: int | None = None,
        response_template: str | None = None,
        columns: Mapping[str, str] | None = None,
        library: str | None = None,
    ) -> "list[Prompt]":
        """Return the tokens and loss mask of one `row` of a data set: one sequence, or a chosen and a rejected one."""
        target = self._resolver.with_vocabulary(model)
        return self._auditor(data, target, library, max_length, response_template, columns or {}).row(row)

    def _auditor(self, data: Sequence[Target], model: "Model", library: str | None, *training: Any) -> "Auditor":
        from vocabdb.datasets.audit.auditor import Auditor, Training, loaded_for_training
        from vocabdb.datasets.files import files_at

        loaded = loaded_for_training(model, self._loaders.one(library, None), self._notify)
        return Auditor(files_at(data), loaded, Training(*training))

    def diff(
        self,
        a: Target,
        b: Target,
        *,
        texts: Sequence[str] = (),
        data: Target | None = None,
        library: str | Sequence[str] | None = None,
        loader: Target | Sequence[Target] | None = None,
    ) -> "Diff":
        """Compare the tokenizers of two models. `texts` are encoded with both, as well as the built-in test texts.

        The rows of the file `data` replace the everyday passages. A `library` release or a real `loader` gives the ids
        and prompts of each model that it can read; a server is asked only for `b`. Of two, the first is for `a`.
        """
        from vocabdb.check.running import messages_of
        from vocabdb.compare.diff import diff_of

        loaders = self._loaders.in_order(library, loader)
        models = self._resolver.pair(a, b)
        return diff_of(models, loaders, texts, _passages(data)(models[0]), self._resolver, messages_of)

    def upgrades(
        self,
        *targets: Target,
        libraries: Sequence[str] = (),
        loaders: Sequence[Target] = (),
        data: Target | None = None,
    ) -> "Iterator[Upgrade]":
        """Yield what changes for each model in `targets` from an old loader to a new one. A target may be a tree.

        The two are named in `libraries`, as with `--for`, and then in `loaders`, as with `--with`.
        """
        from vocabdb.check.cures import cures_for
        from vocabdb.compare.upgrade import upgrade_of

        named = self._loaders.old_and_new(libraries, loaders)
        passages = _passages(data)
        models = (model for target in targets for model in self._resolver.all(target))
        return (upgrade_of(model, named, passages(model), self._resolver, cures_for) for model in models)

    def holds_several(self, target: Target) -> bool:
        """Return whether `target` is a tree of models, and not one model."""
        return self._resolver.holds_several(target)

    def id_map(self, a: Target, b: Target) -> "pa.Table":
        """Return a table of each token's id in model `a` (`old_id`) and in model `b` (`new_id`), to move embeddings.

        It also has `token`, `change`, `bytes` and, for a token that only `b` has, the `old_ids` that spell it in `a`.
        """
        from vocabdb.compare.ids import id_map

        return id_map(*self._resolver.pair(a, b))

    @contextmanager
    def including(self, *targets: Target) -> "Iterator[tuple[Database, list[Address]]]":
        """Yield a database in which all `targets` are stored, with the name, revision and file of each.

        If some are not stored here, it is a temporary copy of this one, which stays as it is.
        """
        from vocabdb.ingest.guests import address_of, store_guests
        from vocabdb.store.scratch_copy import scratch_copy

        models = [self._resolver.with_vocabulary(target) for target in targets]
        addresses = [address_of(model) for model in models]
        if all(model.stored for model in models):
            yield self, addresses
            return
        with scratch_copy(self.path) as root, Database(root, self.offline, self._notify, self._wait) as copy:
            with copy._run("ingest", deep=False) as run:
                store_guests(run, models)
            yield copy, addresses

    def require_stored(self, model: str) -> None:
        """Raise TargetError, suggesting the nearest names, unless a model is stored under exactly the name `model`."""
        self._resolver.require_stored(model)

    def log(self, model: str) -> "list[LogEntry]":
        """Return the stored revisions of `model`, newest first."""
        from vocabdb.compare.diff import log_entry

        rows = self._resolver.require_stored(model)
        return [log_entry(self._resolver, *pair) for pair in zip([None, *rows], rows, strict=False)][::-1]

    def similar(
        self,
        target: Target,
        other: Target | None = None,
        *,
        draft: bool = False,
        limit: int | None = SIMILAR_VOCABULARIES,
    ) -> "list[Match]":
        """Find stored models whose vocabulary is the same as `target`'s, an extension of it, or near to it.

        With `draft`, find its draft models for speculative decoding. Only the `limit` nearest vocabularies are
        compared; notices tell of that cut, and why near models cannot draft. With `other`, only that model's match is
        returned.
        """
        from vocabdb.compare.similar import nearest_models, pair_match

        model = self._resolver.one(target)
        if other is not None:
            return [pair_match(model, self._resolver.one(other), draft)]
        return nearest_models(self._reader, self._resolver.stored_models, model, draft, limit, self._notify)

    def encode(
        self,
        target: Target,
        text: str,
        add_special_tokens: bool = True,
        *,
        library: str | None = None,
        loader: Target | None = None,
    ) -> list[int]:
        """Return the ids of `text`: those on which transformers 4 and 5 agree, or else the vocabulary file's.

        A `library` such as `transformers==5.27.1`, or a real `loader`, gives its own ids instead. Raises
        CannotEncodeError where the files do not hold enough to encode exactly.
        """

        from vocabdb.inspect.encoding import ids_of

        with self._loaded_models.opened(self._resolver.one(target), self._loaders.one(library, loader)) as loaded:
            return ids_of(loaded, text, add_special_tokens)

    def encoding(
        self,
        target: Target,
        text: str,
        add_special_tokens: bool = True,
        trace: bool = False,
        *,
        library: str | None = None,
        loader: Target | None = None,
    ) -> "Encoding":
        """Encode `text`, and return its ids, tokens, round trip and, with `trace`, the text after each stage."""
        return self.encodings(target, [text], add_special_tokens, trace, library=library, loader=loader)[0]

    def encodings(
        self,
        target: Target,
        texts: Sequence[str],
        add_special_tokens: bool = True,
        trace: bool = False,
        *,
        library: str | None = None,
        loader: Target | None = None,
    ) -> "list[Encoding]":
        """Return the ids and tokens of each of `texts` as `encoding` does, loading the tokenizer only once."""
        from vocabdb.inspect.encoding import encodings_of

        named = self._loaders.one(library, loader)
        model = self._resolver.one(target)
        with self._loaded_models.opened(model, named) as loaded:
            return encodings_of(model.name, loaded, texts, add_special_tokens, trace)

    def probes(self, target: Target) -> list[str]:
        """Return the test texts of `check --with`: hard ones for any tokenizer, and some made for this model."""
        from vocabdb.behaviour.witnesses import texts_of

        return texts_of(self._resolver.with_vocabulary(target).model_files)

    def decode(
        self, ids: str | Sequence[int], *targets: Target, library: str | None = None, loader: Target | None = None
    ) -> "list[Decoding]":
        """Decode `ids`, a list or text pasted from a log, with each model in `targets`.

        Each named list and each row of a tensor gives its own result. With no `targets`, the most downloaded stored
        tokenizers are tried, and those that lack the fewest ids come first.
        """
        from vocabdb.inspect.encoding import decodings_of

        named = self._loaders.one(library, loader)
        return decodings_of(ids, targets, named, self._loaded_models, self._reader, self._notify)

    def prompt(
        self,
        target: Target,
        messages: "Messages | None" = None,
        *,
        template: str | None = None,
        library: str | None = None,
        loader: Target | None = None,
    ) -> "Prompt":
        """Render a chat with the model's chat template, and return the text and the ids that the model gets.

        `messages` is a list, or a dict of `messages`, `tools` and other variables. A model of Ollama's store, or a GGUF
        with a Modelfile, is shown as Ollama sends it, unless `template` is named.
        """
        from vocabdb.inspect.prompt import prompt_for

        model = self._resolver.with_vocabulary_or_template(target)
        return prompt_for(model, messages, template, self._loaders.one(library, loader), self._loaded_models)

    def matrix(self, target: Target, *, template: str | None = None) -> "TemplateMatrix":
        """Try a chat template on the test conversations, and return each one's verdicts, tokens and loss mask."""
        from vocabdb.inspect.template_matrix import matrix_of

        return matrix_of(self._resolver.with_vocabulary_or_template(target), template)

    def why(self, target: Target, text: str, position: int) -> "Why":
        """Explain how the token at `position` in the encoded `text` came about. Positions count from 0, without BOS."""
        from vocabdb.inspect.encoding import why_of

        model = self._resolver.one(target)
        with self._loaded_models.opened(model, None) as loaded:
            return why_of(model.name, loaded, text, position)

    def normalization(self, target: Target, text: str) -> "Normalization":
        """Return `text` as the model's normalizer leaves it, with the rules that fired in each stage."""
        from vocabdb.inspect.normalizing import normalization_of

        return normalization_of(self._resolver.with_vocabulary(target), text)

    def merge_tree(self, target: Target, token_id: int) -> "MergeTree":
        """Return the tree of merges by which BPE builds the token `token_id`."""
        from vocabdb.inspect.merge_tree import merge_tree

        return merge_tree(self._resolver.with_vocabulary(target), token_id)

    def excerpts(self, target: Target, finding: "Finding") -> "list[Excerpt]":
        """Return the passages of the model's files that `finding` is about."""
        from vocabdb.check.excerpts import excerpts_of

        return excerpts_of(self._resolver.with_vocabulary(target), finding)

    def family(self, model: str) -> "list[Relative]":
        """Return the stored models with the same ordinary tokens as `model`, as a tree listed from the top down."""
        from vocabdb.compare.family import family_of

        self._resolver.require_stored(model)
        return family_of(self._reader, model)

    def token_bytes(self, target: Target) -> list[bytes | None]:
        """Return the bytes of each token, indexed by id, with None for an id that has no token."""
        from vocabdb.inspect.token_tables import by_id

        return list(by_id(self._resolver.one(target))["bytes"].to_pylist())

    def byte_table(self, target: Target) -> "pa.Table":
        """Return a row for each id up to the highest: `id`, `bytes`, `kind`, `roles`, `is_stop` and `leading_space`."""
        from vocabdb.inspect.token_tables import byte_table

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
        """Return a model's tokens in id order, filtered by each argument given. The range `ids` includes both ends."""
        from vocabdb.inspect.token_tables import tokens_where

        conditions = [] if search is None else [token_condition(search, mode)]
        return tokens_where(self._resolver.one(target), conditions, kinds, ids, duplicates)

    def overview(self, target: Target) -> "Overview":
        """Return the summary of a model that `vocabdb show` prints, with the findings that its files alone give."""
        from vocabdb.inspect.overview import overview_of

        model = self._resolver.with_vocabulary(target)
        return overview_of(model, self._reader, lambda: self._check_files(model))

    def _check_files(self, model: "Model") -> "Checked":
        from vocabdb.ingest.tasks import findings_and_handling

        return self._executor.submit(findings_and_handling, model.model_files).result()

    def report(self, run: int | None = None) -> "RunReport":
        """Report what the ingest, sync or pull numbered `run` changed in the database; by default the latest one."""
        from vocabdb.sync.report import report_of

        return report_of(self._reader, self._resolver, run)

    def ingest(
        self,
        *sources: Target,
        name: str | None = None,
        hf_cache: bool = False,
        ollama: bool = False,
        history: bool = False,
        deep: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> IngestResult:
        """Store the tokenizers of files, trees, wheels and Hub ids. Failures are listed in the result, not raised."""
        from vocabdb.ingest.results import require_sources

        require_sources(sources, name, hf_cache or ollama)
        self._executor.warm_up(0 if scheduler else 2)
        from vocabdb.ingest.commands import ingest
        from vocabdb.ingest.jobs import named_jobs

        with self._run("ingest", deep, scheduler) as run:
            client = partial(open_client, self.offline, spent=run.spent)
            jobs = named_jobs(
                sources,
                name,
                client,
                self._notify,
                offline=self.offline,
                history=history,
                hf_cache=hf_cache,
                ollama=ollama,
            )
            ingest(run, jobs, progress)
        return run.result

    def demo(self, progress: Progress | None = None) -> IngestResult:
        """Store the built-in example models and, as far as they can be fetched, real ones from the Hub and wheels."""
        from vocabdb.ingest.commands import ingest
        from vocabdb.ingest.demo import demo_jobs

        with self._run("demo", deep=False) as run:
            ingest(run, [("demo", demo_jobs(self.offline, run.spent, self._notify, progress))], progress)
        return run.result

    def recheck(self, *, deep: bool = False, progress: Progress | None = None) -> IngestResult:
        """Recompute the stored findings that older rules made and, with `deep`, those based on a sample of tokens."""
        from vocabdb.ingest.commands import recheck

        self._require_store()
        with self._run("recheck", deep) as run:
            recheck(run, deep, progress)
        return run.result

    def sync(
        self,
        scope: "Scope | None" = None,
        *,
        limit: int | None = None,
        max_seconds: float | None = None,
        dry_run: bool = False,
        deep: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> "SyncResult":
        """Store the Hub's new and changed models. What `limit` or `max_seconds` cuts off waits for the next run."""
        from vocabdb.sync.nightly import Nightly, preview
        from vocabdb.sync.scope import Budget, Scope

        scope = scope or Scope()
        budget = Budget(limit, max_seconds)
        client = open_client(self.offline)
        client.sleep = budget.sleep
        if dry_run:
            return preview(self._reader, client, scope, budget, self._notify)
        with self._run("sync", deep, scheduler) as run:
            return Nightly(run, client, scope, budget, progress).sync()

    def publish(self, folder: Target, *, local: bool = False) -> "Published":
        """Write the stored public Hub models to `folder` as static files for `pull`. `local` adds models from disk.

        The Hub is first asked about each repo that was last confirmed to be public over a day ago.
        """
        from vocabdb.snapshots.publish import publish
        from vocabdb.sync.access import confirm_for_publishing

        self._require_store()
        with self._writer("publish") as writer:
            return publish(writer, Path(folder), local, confirm_for_publishing(writer, self.offline), self._notify)

    def pull(self, source: Target, *, progress: Progress | None = None) -> "Pulled":
        """Merge in a published database from a folder, a URL or a Hub dataset id. `progress` counts bytes."""
        from vocabdb.snapshots.pull import pull
        from vocabdb.snapshots.sources import source_at
        from vocabdb.snapshots.staging import fetch_index

        found = source_at(os.fspath(source), self.offline)
        index = fetch_index(found)  # before the lock, which would create a folder that is not there
        with self._writer("pull") as writer:
            return pull(writer, found, index, progress, self._notify)

    def remove(self, *names: str) -> int:
        """Remove models, or single revisions as `NAME@REVISION`, and return the number of revisions removed.

        `compact` then frees the space.
        """
        from vocabdb.store.upkeep import remove_revisions

        for name in names:  # before the lock, which would create a folder that is not there
            self._resolver.revisions_to_remove(name)
        with self._writer("rm") as writer:
            rows = {row["row_id"]: row for name in names for row in self._resolver.revisions_to_remove(name)}
            remove_revisions(writer, list(rows.values()))
        return len(rows)

    def compact(self, grace: float = 0) -> "Compaction":
        """Merge the database's files and drop the data that no model needs. Old files go after `grace` seconds."""
        from vocabdb.store.upkeep import compact

        self._require_store()
        with self._writer("compact") as writer:
            return compact(writer, grace)

    def verify(self, *, repair: bool = False) -> "list[Damage]":
        """Check the hash of each of the database's files, and return the damaged ones.

        `repair` then rebuilds what it can, and drops the models whose data is lost.
        """
        from vocabdb.store.recovery import recover_manifest
        from vocabdb.store.verify import find_damage

        if repair:
            recover_manifest(self.path, self._wait, self._notify)
        self._require_store()
        damage = find_damage(self._reader)
        if damage and repair:
            from vocabdb.ingest.commands import repair_store

            with self._run("repair", deep=False, repairs=True) as run:
                repair_store(run)
        return damage

    def export(self, output: Target, *, parquet: bool = False) -> None:
        """Write the whole database as one .duckdb file, or with `parquet` as a folder with a file for each view."""
        from vocabdb.store.export import export_database, export_views
        from vocabdb.store.manifest import require_foreign

        self._require_store()
        if parquet:
            export_views(self.path, self._reader.manifest, Path(output), self._notify)
        else:
            export_database(self.path, self._reader.manifest, require_foreign(Path(output), self.path))

    def _require_store(self) -> None:
        from vocabdb.store.manifest import MANIFEST_NAME

        if not self.generation and not (self.path / MANIFEST_NAME).exists():
            raise StoreError(f"{self.path} has no {MANIFEST_NAME}, so it holds no database; check --db")

    def close(self) -> None:
        """Stop the worker processes and any loaders started, such as llama.cpp, and release the database's files."""
        if loaders := self.__dict__.pop("_loaders", None):
            loaders.close()
        if executor := self.__dict__.pop("_executor", None):
            executor.shutdown(wait=False, cancel_futures=True)
        self.__dict__.pop("_tokeniser", None)
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def _resolver(self) -> "Resolver":
        from vocabdb.targets import Resolver

        return Resolver(self._reader, self.offline, self._notify)

    @property
    def _checker(self) -> "Checker":
        from vocabdb.check.checker import Checker

        return Checker(self._reader, self._resolver, self._executor, self._notify)

    @property
    def _embeddings(self) -> "EmbeddingCheck":
        from vocabdb.weights.embeddings import EmbeddingCheck

        return EmbeddingCheck(self._reader, self._resolver, self._notify)

    @cached_property
    def _executor(self) -> "IsolatedExecutor":
        from vocabdb.process.pool import IsolatedExecutor

        return IsolatedExecutor(WORKER_TASKS)

    @cached_property
    def _loaders(self) -> "NamedLoaders":
        from vocabdb.loaders import NamedLoaders
        from vocabdb.loaders.protocol import Setup

        return NamedLoaders(Setup(self.offline, self._notify))

    @cached_property
    def _loaded_models(self) -> "LoadedModels":
        from vocabdb.inspect.encoding import LoadedModels

        return LoadedModels(self._resolver)

    @cached_property
    def _tokeniser(self) -> "Tokeniser":
        """The object that implements the SQL functions, such as `encode`.

        It loads models through a connection of its own, since it runs within a query.
        """
        from vocabdb.inspect.sql import Tokeniser

        return Tokeniser(Reader(self.path), self._notify)

    def _writer(self, command: str, repairs: bool = False) -> "AbstractContextManager[Writer]":
        from vocabdb.store.writer import open_writer

        return open_writer(self._reader, command, self._wait, self._notify, repairs)

    @contextmanager
    def _run(self, command: str, deep: bool, scheduler: str | None = None, repairs: bool = False) -> "Iterator[Run]":
        from vocabdb.ingest.run import Run
        from vocabdb.process.pool import cluster_executor

        workers = cluster_executor(scheduler, WORKER_TASKS) if scheduler else nullcontext(self._executor)
        with workers as executor, self._writer(command, repairs) as writer:
            yield Run(writer, executor, command, deep, self._notify)


def _path(target: Target | None) -> Path | None:
    return None if target is None else Path(target)


def _passages(data: Target | None) -> "Callable[[Model], list[str] | None]":
    if data is None:
        return lambda _: None
    from vocabdb.datasets.selection import passages_in

    return passages_in(data)


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    offline: bool = False,
    wait: float = DEFAULT_WAIT_SECONDS,
    notify: Callable[[str], None] | None = None,
) -> Database:
    """Open the database at `path`, else at VOCABDB_DB, else in the user's data folder. The first write creates it.

    `offline` forbids the Hub. `wait` is how many seconds a write waits for another writer. `notify` gets notices, such
    as that of a Hub fetch; by default they are logged as warnings.
    """
    chosen = path or os.environ.get("VOCABDB_DB") or _default_path()
    root = Path(os.path.realpath(os.path.expanduser(chosen)))
    return Database(root, offline, notify or logging.getLogger("vocabdb").warning, wait)


def _default_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("vocabdb", appauthor=False)
