"""The main loop of `cost`, which counts tokens once for each distinct tokenizer and ranks the models."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from vocabdb.datasets.cost import Cost
from vocabdb.datasets.cost.cutting import Cutter, Piece
from vocabdb.datasets.cost.texts import Text
from vocabdb.datasets.losses import Losses, trials_of
from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.bulk import bulk_encoder
from vocabdb.encode.engines import Encoder
from vocabdb.errors import CannotEncodeError, InputError, UsageError
from vocabdb.inspect.excerpted import excerpted
from vocabdb.loaders.default import default_tokenizer
from vocabdb.process.pool import usable_cores
from vocabdb.progress import Progress
from vocabdb.store.catalogue import models_by_tokenizer
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver, Target
from vocabdb_ingest import Model, Tokenizer

TOLERANCE = 0.001  # a model that fails to keep so small a share of a text still ranks by its tokens
_BUILDING = 1_000_000  # an encoder takes about as long to build as so many characters to count
_WORTH_SHOWING = 10_000_000  # characters, under all models together
# Building an encoder uses one core, and counting uses all. So small texts go to workers, a tokenizer to each.
_MOST_FOR_A_WORKER, _FEWEST_FOR_WORKERS = 20_000_000, 6  # bytes, and models
_MOST_FOR_EXCERPTS = 10_000  # characters; no text so short is counted in pieces
_BATCH = 256_000  # characters
Column = list[tuple[int, Cost]]  # for each text: the bytes that the tokenizer fails to keep, and the cost


class _Loaded(NamedTuple):
    """A model's name, the tokenizer that stands for it, and a `key` that is equal for tokenizers that encode alike."""

    name: str
    tokenizer: Tokenizer
    key: str


@dataclass(frozen=True)
class Priced:
    """A model for which `cost` will count tokens. `load` loads it.

    A model that is taken from the database also stands for the models in `also`, which share its tokenizer, and is
    skipped if it cannot encode. One that the user named (`is_named`) is never skipped.
    """

    load: Callable[[], _Loaded | None]
    is_named: bool
    also: Sequence[str] = ()
    is_excerpt: bool = False


def priced_models(targets: Sequence[Target], texts: Sequence[Text], reader: Reader, resolver: Resolver) -> list[Priced]:
    if targets:
        return [Priced(partial(_whole, resolver.with_vocabulary, target), True) for target in dict.fromkeys(targets)]
    groups = models_by_tokenizer(reader)
    if not groups:
        raise UsageError("no model is stored; name one with --model, or run `vocabdb demo`")
    short = {}
    if sum(text.characters.total() for text in texts) <= _MOST_FOR_EXCERPTS:
        short = excerpted(reader, [name for name, *_ in groups], partial(_all_that_is_encoded, texts))
    priced = []
    for name, *others in groups:
        if found := short.get(name):
            load = partial(_Loaded, name, found.default, found.recipe.behaviour_key)
            priced.append(Priced(load, False, others, is_excerpt=True))
        else:
            priced.append(Priced(partial(_whole, resolver.stored, name), False, others))
    return priced


def _whole(resolve: Callable[[Any], Model | None], target: Target) -> _Loaded | None:
    if (model := resolve(target)) is None:
        return None
    tokenizer = default_tokenizer(model)
    return _Loaded(model.name, tokenizer, behaviour_key(tokenizer))


def _all_that_is_encoded(texts: Sequence[Text], letter: str) -> list[str]:
    """Return short `texts` as they are counted, and the trials of their characters under a tokenizer with `letter`."""
    characters = {character for text in texts for character in text.characters}
    return [*(piece for text in texts for piece in text.whole), *trials_of(characters, letter)]


@dataclass
class _Counted:
    """The pending token counts (`column`) of one distinct tokenizer, and the names of the models that share it."""

    column: Callable[[], Column]
    names: list[str]
    is_named: bool
    also: list[str] = field(default_factory=list)


@dataclass
class Counting:
    """One run of `cost`, which counts the tokens of `texts`. `on_model` gets each model's costs once they are known."""

    texts: Sequence[Text]
    executor: Executor
    notify: Callable[[str], None]
    progress: Progress | None = None
    on_model: Callable[[list[Cost]], None] | None = None

    def costs(self, models: Sequence[Priced]) -> list[Cost]:
        """Return the token cost of each text under each of `models`, grouped by text and with the best model first.

        A model that loses less of the text ranks higher, whatever its token count.
        """
        meter = _Meter(sum(text.characters.total() for text in self.texts), len(models), self.progress)
        whole = sum(not model.is_excerpt for model in models)
        is_spread = whole >= _FEWEST_FOR_WORKERS and sum(t.size for t in self.texts) <= _MOST_FOR_A_WORKER
        waiting: deque[_Counted] = deque()
        finished = []
        for counted in self._distinct(models, meter, is_spread):
            waiting.append(counted)
            if len(waiting) > (usable_cores() + 1 if is_spread else 0):
                finished.append(self._finished(waiting.popleft()))
        finished += map(self._finished, waiting)
        columns = [
            [(harm, replace(cost, model=name, also=counted.also)) for harm, cost in column]
            for counted, column in finished
            for name in (counted.names if column else ())
        ]
        return [cost for row in zip(*columns, strict=True) for _, cost in sorted(row, key=_rank)]

    def _distinct(self, models: Sequence[Priced], meter: "_Meter", is_spread: bool) -> Iterator[_Counted]:
        """Start and yield a token count for each distinct tokenizer of `models`. Equal tokenizers share one count."""
        by_key: dict[str, _Counted] = {}
        for position, priced in enumerate(models):
            if (model := priced.load()) is None:
                continue
            meter.start(position, model.name)
            if known := by_key.get(model.key):
                (known.names if priced.is_named else known.also).extend([model.name, *priced.also])
                continue
            column = self._started(model.tokenizer, meter, is_spread)
            yield by_key.setdefault(model.key, _Counted(column, [model.name], priced.is_named, [*priced.also]))

    def _started(self, tokenizer: Tokenizer, meter: "_Meter", is_spread: bool) -> Callable[[], Column]:
        if is_spread and not tokenizer.vocabulary.is_excerpt:
            running: Future[Column] = self.executor.submit(column_of, self.texts, tokenizer)
            return running.result
        return partial(column_of, self.texts, tokenizer, usable_cores(), meter.advance)

    def _finished(self, counted: _Counted) -> tuple[_Counted, Column]:
        name, count, counted.column = counted.names[0], counted.column, list  # which lets go of the tokenizer
        try:
            column = count()
        except (CannotEncodeError, InputError) as error:
            if counted.is_named:
                raise CannotEncodeError(f"{name} cannot count this exactly: {error}") from error
            self.notify(f"{name} is left out: {error}")
            return counted, []
        if self.on_model:
            self.on_model([replace(cost, model=name) for _, cost in column])
        return counted, column


def _rank(entry: tuple[int, Cost]) -> tuple[int, int]:
    harm, cost = entry
    return harm if harm > cost.bytes * TOLERANCE else 0, cost.tokens


@dataclass
class _Meter:
    """The progress reporter of `cost`, which turns the characters counted so far into per cent of the whole run."""

    characters: int
    models: int
    progress: Progress | None
    _done: int = 0
    _shown: int = 0
    _model: str = ""

    def start(self, position: int, model: str) -> None:
        self._done = position * self.characters
        self._model = model
        self.advance(0)

    def advance(self, characters: int) -> None:
        self._done += characters
        share = min(100, self._done * 100 // max(1, self.characters * self.models))
        while self.progress and self._shown < share and self.models * (self.characters + _BUILDING) > _WORTH_SHOWING:
            self._shown += 1
            self.progress(self._shown, 100, self._model)


def column_of(
    texts: Sequence[Text], tokenizer: Tokenizer, cores: int = 1, advance: Callable[[int], None] | None = None
) -> Column:
    """Count the tokens of `texts` under `tokenizer`. Return, for each text, the bytes it fails to keep and the `Cost`.

    `advance` is called with the number of characters after each batch, to report progress.
    """
    sample = [piece for text in texts for piece in text.sample]
    encoder = bulk_encoder(tokenizer, sample, sum(text.size for text in texts))
    cores = cores if encoder.gains_from_threads else 1
    cutter = Cutter(encoder, encoder.best_length)
    losses = Losses(encoder)
    column = Column()
    for text in texts:
        tokens = unknown = 0
        for more, more_unknown, characters in _counts(_batches(text, cutter), encoder, losses.unknown_id, cores):
            tokens, unknown = tokens + more, unknown + more_unknown
            if advance:
                advance(characters)
        (lost, hidden) = losses.of(text.characters, text.extra_spaces)
        first = column[0][1].tokens if column else tokens
        density, ratio = (round(a / b, 3) if b else None for a, b in ((text.size, tokens), (tokens, first)))
        cost = Cost(text.file.name, "", tokens, text.size, unknown, lost, density, ratio)
        column.append((lost + max(unknown, hidden), cost))
    return column


def _batches(text: Text, cutter: Cutter) -> Iterator[list[Piece]]:
    if text.shapes:
        return ([Piece(field, 0) for field in fields] for fields in text.fields())
    pieces = cutter.pieces(text.blocks())
    return iter(lambda: list(islice(pieces, _BATCH // cutter.piece)), [])


def _counts(
    batches: Iterator[list[Piece]], encoder: Encoder, unknown_id: int | None, cores: int
) -> Iterator[tuple[int, int, int]]:
    """Encode each batch, and yield its numbers of tokens, of unknown tokens and of characters.

    The tokenizer libraries release the GIL, so the batches are spread over `cores` threads.
    """

    def counted(batch: list[Piece]) -> tuple[int, int, int]:
        found = encoder.encode_batch([piece.text for piece in batch])
        skipped = np.array([p.skipped for p in batch], int)
        ids = found.values.to_numpy()
        offsets = found.offsets.to_numpy()
        unknown = np.flatnonzero(ids == (-1 if unknown_id is None else unknown_id))
        owners = np.searchsorted(offsets, unknown, "right") - 1
        is_own = unknown >= offsets[owners] + skipped[owners]
        return len(ids) - int(skipped.sum()), int(is_own.sum()), sum(len(piece.text) for piece in batch)

    if cores == 1:  # memory that one thread frees is of no use to another
        yield from map(counted, batches)
        return
    with ThreadPoolExecutor(cores) as pool:
        waiting = deque(pool.submit(counted, batch) for batch in islice(batches, cores + 1))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(pool.submit(counted, batch) for batch in islice(batches, 1))
