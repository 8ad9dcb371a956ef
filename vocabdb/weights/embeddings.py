"""Checks on embedding weights, for `weights` and `check`: do they match the tokenizer, and is any token untrained?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vocabdb.errors import InputError, UsageError
from vocabdb.store.catalogue import models_near_size
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver
from vocabdb.weights.files import checkpoint_among, files_at, has_weights_on_disk
from vocabdb.weights.fit import Twins, fit_of, ids_in, twins_by_band
from vocabdb.weights.results import Fit, RowFacts, Suspect
from vocabdb.weights.suspects import SAMPLED, UNUSED_TRIED, UnusedRowBaseline
from vocabdb_ingest import Embeddings, Matrix, Model, find_embeddings

_CANDIDATES = 30
_ADDED_TRIED = 4096


@dataclass(frozen=True)
class Measured:
    """The `facts` of an embedding with so many `rows`. If all were scanned, `tokens` are those that seem untrained."""

    facts: RowFacts
    rows: int
    tokens: list[Suspect] | None = None
    compared_with: str = ""


@dataclass(frozen=True)
class EmbeddingCheck:
    """Reads a model's embedding weights to tell whether they match its tokenizer, and which tokens are untrained."""

    reader: Reader
    resolver: Resolver
    notify: Callable[[str], None]

    def measure(self, model: Model, path: Path | None, verdict_only: bool) -> Measured:
        """Test the weights at `path`, or else the model's own. Unless `verdict_only`, every row is then scanned."""
        embeddings = self._embeddings(model, path)
        matrix = embeddings.input
        twins = twins_by_band(model.tokenizer, len(matrix))
        self._announce(matrix, len(ids_in(twins)) * matrix.row_bytes, "a sample of the rows")
        fit = fit_of(twins, matrix)
        fitting = self._fitting(model, matrix) if fit.verdict == "wrong" else []
        facts = RowFacts(matrix.file.name, fit, fitting)
        if verdict_only or not _names_rows(fit):
            return Measured(facts, len(matrix))
        sizes = {each.name: len(each) * each.row_bytes for each in (embeddings.input, embeddings.output)}
        self._announce(matrix, sum(sizes.values()) + (2 * SAMPLED + 4 * UNUSED_TRIED) * matrix.row_bytes, "all rows")
        baseline = UnusedRowBaseline.of(embeddings, model.tokenizer)
        facts = replace(facts, suspects=self._among_added(baseline))
        return Measured(facts, len(matrix), baseline.scan(), baseline.unused_are)

    def facts(self, model: Model, path: Path | None) -> RowFacts:
        """Return what the rules need to know of the embedding weights at `path`, or else of the model's own weights.

        Weights that cannot be read give the verdict `unknown`, and raise no error.
        """
        try:
            embeddings = self._embeddings(model, path)
            fit = fit_of(twins_by_band(model.tokenizer, len(embeddings.input)), embeddings.input)
            fitting = self._fitting(model, embeddings.input) if fit.verdict == "wrong" else []
            baseline = UnusedRowBaseline.of(embeddings, model.tokenizer)
            suspects = self._among_added(baseline, _names_rows(fit)) if baseline.input_length else None
        except (InputError, UsageError) as error:
            return RowFacts(path.name if path else "", Fit("unknown", str(error)), is_asked=bool(path))
        return RowFacts(embeddings.input.file.name, fit, fitting, suspects, _names_rows(fit), bool(path))

    def untrained(self, model: Model, path: Path | None) -> dict[int, str] | None:
        """Return the tokens that seem untrained, by id, judging by the weights at `path` or else the model's on disk.

        The result is None if there are no usable weights, or if they were trained with another tokenizer.
        """
        if path is None and not has_weights_on_disk(model, self.resolver):
            return None
        try:
            embeddings = self._embeddings(model, path)
        except (InputError, UsageError):
            if path:
                raise
            return None
        fit = fit_of(twins_by_band(model.tokenizer, len(embeddings.input)), embeddings.input)
        baseline = UnusedRowBaseline.of(embeddings, model.tokenizer)
        if fit.verdict == "wrong" or not baseline.input_length:
            self.notify(
                f"{embeddings.input.file.name} was not trained with this tokenizer; `vocabdb weights` says more"
            )
            return None
        suspects = self._among_added(baseline, _names_rows(fit)) + (baseline.scan() if _names_rows(fit) else [])
        return {suspect.id: suspect.token for suspect in suspects if suspect.is_untrained}

    def _among_added(self, baseline: UnusedRowBaseline, is_trained: bool = True) -> list[Suspect]:
        """Return the added and special tokens whose embedding rows look untrained.

        If `is_trained` is false, there are no trained rows to compare with, so only blank rows are found.
        """
        layer = [token.id for token in baseline.tokenizer.layer if not token.is_filler]
        among = baseline.among if is_trained else baseline.blank_among
        return [
            each for start in range(0, len(layer), _ADDED_TRIED) for each in among(layer[start : start + _ADDED_TRIED])
        ]

    def _embeddings(self, model: Model, path: Path | None) -> Embeddings:
        gguf = model.model_files.primary.name if model.tokenizer.is_self_contained else ""
        files = files_at(path) if path else checkpoint_among(self.resolver.source_of(model).files, gguf)
        if embeddings := find_embeddings(files):
            return embeddings
        lack = f"{files[0].name} holds no token embedding" if files else "no weights were found there"
        raise UsageError(f"{path or model.name}: {lack}; name the checkpoint with --weights")

    def _announce(self, matrix: Matrix, size: int, what: str) -> None:
        if matrix.file.is_remote and size:
            self.notify(f"fetching {size / 1e6:,.1f} MB from the Hub for {what}, of {matrix.file.size / 1e6:,.0f} MB")

    def _fitting(self, model: Model, matrix: Matrix) -> list[str]:
        """Return the name of the first other vocabulary that matches the embedding `matrix`, in a list of one or none.

        Each candidate is first tried on a single range of ids, which rules most of them out.
        """
        for other in self._candidates(model, len(matrix)):
            twins = twins_by_band(other.tokenizer, len(matrix))
            fullest = max(reversed(twins), key=lambda band: len(band.pairs))
            if all(self._fits(other, bands, matrix) for bands in ([fullest], twins)):
                return [other.name]
        return []

    def _fits(self, model: Model, twins: list[Twins], matrix: Matrix) -> bool:
        self._announce(matrix, len(ids_in(twins)) * matrix.row_bytes, f"a trial of {model.name}")
        return fit_of(twins, matrix).verdict == "fits"

    def _candidates(self, model: Model, rows: int) -> Iterator[Model]:
        """Yield tokenizers to try on the weights: the model's other files, then stored ones of about `rows` ids."""
        for file in model.model_files.files:
            if file.tokenizer and not file.is_primary:
                yield replace(model, name=f"{model.name}:{file.name}", file=file.name).file_alone()
        names = models_near_size(self.reader, rows, _CANDIDATES)
        yield from filter(None, map(self.resolver.stored, names))


def _names_rows(fit: Fit) -> bool:
    """Return whether untrained tokens can be listed, given how well the weights match the tokenizer (`fit`).

    With a wrong tokenizer each row would get the wrong token's name, and if no rows are trained, none stands out.
    """
    return fit.verdict != "wrong" and any(band.is_trained for band in fit.bands)
