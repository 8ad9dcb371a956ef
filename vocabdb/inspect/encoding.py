"""The implementation of `vocabdb encode`: it tokenizes a text with one model, and describes each token."""

import builtins
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import LRUCache

from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError, UsageError
from vocabdb.inspect.decoding import Decoding, decoded, decoding_of, ids_in, likely_models
from vocabdb.loaders.default import DefaultLoaded, DefaultLoader
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.protocol import Loaded, Loader
from vocabdb.store.reader import Reader
from vocabdb.targets import Resolver, Target, on_disk
from vocabdb.text import quoted
from vocabdb_ingest import Model

if TYPE_CHECKING:
    from vocabdb.inspect.why import Why

_MODELS_KEPT = 8
_EXCERPTS_BUILT = 5  # this many partial encoders take about as long to build as the full one


@dataclass(frozen=True)
class Encoding:
    """The result of encoding one text with one model.

    `tokens` are spelled as in the vocabulary, and `bytes` are what each adds to the text. `decoded` leaves out the BOS
    and EOS that were added. `trace` has each pipeline stage's name, with the pieces of text after it. `notes` say where
    the ids may surprise.
    """

    model: str
    count: int
    ids: list[int]
    tokens: list[str]
    bytes: list[builtins.bytes]
    decoded: str
    round_trip: bool
    trace: list[tuple[str, list[str]]]
    kinds: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    text: str = ""


class LoadedModels:
    """A cache of the last few models loaded for encoding, since building an encoder takes far longer than using it.

    Models in a real loader (`--with`) are not cached.
    """

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._kept: LRUCache[object, Loaded] = LRUCache(_MODELS_KEPT)
        self._lock = threading.Lock()

    @contextmanager
    def opened(self, model: Model, loader: Loader | None) -> Iterator[Loaded]:
        """Yield `model` loaded by `loader`, or by the default loader if that is None.

        A CannotEncodeError inside the block is raised again with the model's name.
        """
        loader = loader or DefaultLoader()
        with on_disk(model, [loader], self.resolver) as placed:
            loaded = loader.load(placed).require(model) if loader.is_real else self._emulated(model, loader)
            try:
                yield loaded
            except CannotEncodeError as error:
                if str(error).startswith(model.name):
                    raise
                message = f"{model.name} cannot be encoded exactly: {error}; `vocabdb check` may say more"
                raise CannotEncodeError(message) from error

    def _emulated(self, model: Model, loader: Loader) -> Loaded:
        """Return `model` loaded by an emulated `loader`, from the cache if it is there.

        The full encoder is built on the second call for a model, since more calls are then likely.
        """
        key = (model.model_files.key, model.tokenizer.key, model.file, loader.requirement)
        with self._lock:
            kept = self._kept.get(key)
        if isinstance(kept, Emulated):
            kept.warm_up()
        found = kept or loader.load(model).require(model)
        with self._lock:
            self._kept[key] = found
        return found


def ids_of(loaded: Loaded, text: str, add_special_tokens: bool) -> list[int]:
    require_unicode(text)
    before, after = (loaded.bos_and_eos() if add_special_tokens else None) or ([], [])
    return before + loaded.encode([text])[0] + after


def encodings_of(
    name: str, loaded: Loaded, texts: Sequence[str], add_special_tokens: bool, trace: bool
) -> list[Encoding]:
    if isinstance(loaded, Emulated) and len(texts) > _EXCERPTS_BUILT:
        loaded.warm_up()
    return [encoding_of(name, loaded, text, add_special_tokens, trace) for text in texts]


def encoding_of(name: str, loaded: Loaded, text: str, add_special_tokens: bool, trace: bool) -> Encoding:
    require_unicode(text)
    encoder = loaded.encoder_for([text]) if isinstance(loaded, Emulated) else None
    if trace and encoder is None:
        raise UsageError(f"{loaded.loader} shows no stages; drop --trace")
    body = encoder.encode(text) if encoder else loaded.encode([text])[0]
    back = encoder.decode_words(body) if encoder else decoded(loaded, body)
    before, after = (loaded.bos_and_eos() if add_special_tokens else None) or ([], [])
    ids = before + body + after
    steps = encoder.steps(text) if encoder and trace else []
    tokenizer = encoder.tokenizer if encoder else loaded.tokenizer or loaded.model.model_files.tokenizer
    tokens, values, kinds = spelled(tokenizer, ids)
    notes = [
        *loaded.unexamined,
        *(loaded.notes_on(text) if isinstance(loaded, DefaultLoaded) else ()),
        *(_missing_bos(loaded.model, ids) if encoder and add_special_tokens and not before else ()),
    ]
    return Encoding(name, len(ids), ids, tokens, values, back, back == text, steps, kinds, notes, text)


def decodings_of(
    ids: str | Sequence[int],
    targets: Sequence[Target],
    loader: Loader | None,
    models: LoadedModels,
    reader: Reader,
    notify: Callable[[str], None],
) -> list[Decoding]:
    """Decode each sequence in `ids` with each of `targets`, or else with the stored models that most likely fit."""
    sequences = ids_in(ids) if isinstance(ids, str) else [("", [*map(int, ids)])]
    tried: Iterable[Model] = map(models.resolver.with_vocabulary, targets)
    if not targets:
        tried = filter(None, map(models.resolver.stored, likely_models(reader, [row for _, row in sequences], notify)))
    found = []
    for model in tried:
        with models.opened(model, loader) as loaded:
            found += [decoding_of(model.name, loaded, row, label) for label, row in sequences]
    return found if targets else sorted(found, key=lambda each: len(each.missing))


def why_of(name: str, loaded: Loaded, text: str, position: int) -> "Why":
    from vocabdb.inspect import why

    require_unicode(text)
    assert isinstance(loaded, Emulated)
    encoder = loaded.encoder_for([text])
    return why.why_of(name, encoder, text, encoder.encode(text), position)


def _missing_bos(model: Model, ids: list[int]) -> list[str]:
    claims = (claim for claim in model.model_files.claims if claim.role == "bos" and claim.id is not None)
    if not model.tokenizer.scheme.raw or (bos := next(claims, None)) is None or ids[:1] == [bos.id]:
        return []
    token = quoted(model.tokenizer.name_at(bos.id or 0) or "")
    return [
        "No BOS was added: a rank file does not say whether to, and leaves that to the model's own code. "
        f"If the model expects {token} ({bos.id}), put it first in the text."
    ]


def require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UsageError("the text is not valid Unicode; save it as UTF-8") from None
