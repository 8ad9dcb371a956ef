"""`encode`: a text as one model's tokens."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache, cachedmethod

from vocabdb.encode.engines import Encoder, build_encoder
from vocabdb.errors import CannotEncodeError, UsageError
from vocabdb.targets import Model
from vocabdb_ingest import Tokenizer

_ENCODERS_KEPT = 6


@dataclass(frozen=True)
class Encoding:
    """`tokens` are spellings and `bytes` what each adds. `decoded` leaves out the BOS and EOS that were added.

    `trace` holds each stage's name and the text after it, in pieces.
    """

    model: str
    count: int
    ids: list[int]
    tokens: list[str]
    bytes: list[bytes]
    decoded: str
    round_trip: bool
    trace: list[tuple[str, list[str]]]


class Encoders:
    """Keeps the latest few, since building one takes far longer than using it."""

    def __init__(self) -> None:
        self._by_key: LRUCache[str, Encoder] = LRUCache(_ENCODERS_KEPT)
        self._lock = threading.Lock()

    def of(self, model: Model) -> Encoder:
        try:
            return self._built(model.tokenizer)
        except CannotEncodeError as error:
            raise CannotEncodeError(
                f"{model.name} cannot be encoded exactly: {error}; `vocabdb check` may say more"
            ) from error

    @cachedmethod(lambda self: self._by_key, key=lambda _, tokenizer: tokenizer.key, lock=lambda self: self._lock)
    def _built(self, tokenizer: Tokenizer) -> Encoder:
        return build_encoder(tokenizer)

    def ids(self, model: Model, text: str, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError("the text is not valid Unicode; save it as UTF-8") from None
        return self.of(model).encode(text, add_special_tokens)

    def encoding(self, model: Model, text: str, add_special_tokens: bool, trace: bool) -> Encoding:
        ids = self.ids(model, text, add_special_tokens)
        encoder, rows = self.of(model), model.tokenizer.rows_at(ids)
        decoded = encoder.decode(encoder.encode(text) if add_special_tokens else ids)
        found = [rows.get(token_id, {"token": "", "bytes": b""}) for token_id in ids]
        tokens, values = [row["token"] for row in found], [row["bytes"] for row in found]
        steps = encoder.steps(text) if trace else []
        return Encoding(model.name, len(ids), ids, tokens, values, decoded, decoded == text, steps)
