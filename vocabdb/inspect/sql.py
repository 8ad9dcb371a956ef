"""vocabdb's SQL functions, such as `encode` and `normalize`, which work on whole columns.

They accept only the names of stored models, so a query reads no path.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.bulk import WORTH_A_TRIAL, bulk_encoder
from vocabdb.encode.engines import Encoder, build_decoder
from vocabdb.encode.normalizers import normalized
from vocabdb.errors import CannotEncodeError, InputError, TargetError
from vocabdb.inspect.decoding import decoded
from vocabdb.inspect.excerpted import FEWEST_MODELS, MOST_CHARACTERS, Excerpted, excerpted
from vocabdb.inspect.merging import parts_of
from vocabdb.loaders.default import DefaultLoaded, load_default
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver

_TOKENS_KEPT = 2_000_000  # of all the tokenizers in memory
_EXCERPT_CALLS, _EXCERPT_CHARACTERS = 3, 15_000
_IDS = pa.large_list(pa.int32())
_TYPES = {"encode": _IDS, "decode": pa.string(), "token_count": pa.int64(), "normalize": pa.string(), "parts": _IDS}


@dataclass
class _Coder:
    """One model's encoder and decoder for the SQL functions.

    The first few small calls use partial encoders that are cheap to build. Fuller and faster ones are built as more
    text arrives.
    """

    loaded: DefaultLoaded
    calls: int = 0
    characters: int = 0
    encoder: Encoder | None = None
    is_final: bool = False

    def encode(self, texts: list[str]) -> pa.Array:
        self.calls, self.characters = self.calls + 1, self.characters + sum(map(len, texts))
        if self.calls <= _EXCERPT_CALLS and self.characters <= _EXCERPT_CHARACTERS:
            return pa.array(self.loaded.encode(texts), _IDS)
        if not self._is_agreed:
            self.loaded.warm_up()
            return pa.array(self.loaded.encode(texts), _IDS)
        if self.encoder is None or (not self.is_final and self.characters >= WORTH_A_TRIAL):
            self.encoder = bulk_encoder(self.loaded.decoding_tokenizer, texts, self.characters)
            self.is_final = self.characters >= WORTH_A_TRIAL
        return self.encoder.encode_batch(texts)

    @cached_property
    def _is_agreed(self) -> bool:
        """Whether transformers 4 and 5 are sure to encode alike for this model, so that one encoder serves all texts.

        Otherwise the releases are compared on each text.
        """
        return len({behaviour_key(each.built) for each in self.loaded.releases}) < 2

    def token_count(self, texts: list[str]) -> pa.Array:
        return pc.list_value_length(self.encode(texts))

    def normalize(self, texts: list[str]) -> pa.Array:
        return pa.array(normalized(self.loaded.normalizing_tokenizer, texts), pa.string())

    def parts(self, ids: list[int]) -> pa.Array:
        found = parts_of(self.loaded.model.tokenizer, ids)
        return pa.array([found.get(token_id) for token_id in ids], _IDS)

    def decode(self, sequences: list[list[int | None]]) -> pa.Array:
        """Decode each list of ids in `sequences`. An id that has no token is skipped, as tokenizer libraries do."""
        tokenizer = self.loaded.decoding_tokenizer
        known = tokenizer.rows_at({each for ids in sequences for each in ids if each is not None}).keys()
        kept = [[each for each in ids if each is not None and each in known] for ids in sequences]
        if tokenizer.settings.cannot_encode:
            return pa.array([decoded(self.loaded, ids) for ids in kept], pa.string())
        return pa.array(map(build_decoder(tokenizer, known).decode_words, kept), pa.string())


class Tokeniser:
    """The worker behind vocabdb's SQL functions.

    A model that cannot encode gives NULL, with a notice, so that a query over all models still ends.
    """

    def __init__(self, reader: Reader, notify: Callable[[str], None]) -> None:
        self._reader = reader
        self._resolver = Resolver(reader, True, notify)
        self._notify = notify
        self._coders: LRUCache[object, _Coder] = LRUCache(_TOKENS_KEPT, _size_of)
        self._announced: set[str] = set()
        self._lock = threading.Lock()  # DuckDB calls from several threads, and each encoder uses every core

    def __call__(self, function: str, models: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.Array:
        kind = _TYPES[function]
        parts = [pa.nulls(1, kind)]
        places = np.zeros(len(models), np.int64)
        done = 1
        with self._lock:
            names = models.unique().drop_null().to_pylist()
            short = self._excerpted(names, values) if function in ("encode", "token_count") else {}
            for name in names:
                rows = pc.indices_nonzero(pc.and_(pc.equal(models, name), values.is_valid())).to_numpy()
                own = values.take(rows).to_pylist()
                if own and (found := self._run(function, name, own, short.get(name))) is not None:
                    places[rows] = done + np.arange(len(rows))
                    parts.append(found.cast(kind))
                    done += len(rows)
        return pa.concat_arrays(parts).take(places)

    def _excerpted(self, names: list[str], texts: pa.ChunkedArray) -> dict[str, Excerpted]:
        """Return the models cut down for `texts`, if those are short and the models are many. Else return none."""
        if len(names) < FEWEST_MODELS:
            return {}
        distinct = texts.unique().drop_null().to_pylist()
        return excerpted(self._reader, names, lambda _: distinct) if sum(map(len, distinct)) <= MOST_CHARACTERS else {}

    def _run(self, function: str, name: str, values: list[Any], short: Excerpted | None) -> pa.Array | None:
        try:
            if short:
                ids = pa.array(short.encode(values), _IDS)
                return ids if function == "encode" else pc.list_value_length(ids)
            return getattr(self._coder(name), function)(values)
        except (CannotEncodeError, InputError) as error:
            if name not in self._announced:
                self._announced.add(name)
                self._notify(f"{function} gives NULL for {name}: {error}")
            return None

    def _coder(self, name: str) -> _Coder:
        row = self._resolver.revision_row(name, None)
        if row and (kept := self._coders.get(row["bundle_hash"])):
            return kept
        if (model := self._resolver.stored(name)) is None:
            hint = (
                self._resolver.suggestion_for(name) or " A query takes only stored models: `vocabdb ingest` it first."
            )
            raise TargetError(f"{name} is no stored model.{hint}")
        key = model.place if model.file is None else (model.place, model.file)
        found = self._coders.get(key) or _Coder(load_default(model))
        self._coders[key] = found
        return found


def _size_of(coder: _Coder) -> int:
    return min(_TOKENS_KEPT, max(coder.loaded.built.size, 20_000))
