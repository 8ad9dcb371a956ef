"""The `Encoder` interface, which the wrapper of each tokenizer library implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from vocabdb.errors import CannotEncodeError, VocabdbError
from vocabdb_ingest import Tokenizer

# A stage's name, and the text after it in one or more pieces.
Step = tuple[str, list[str]]


@contextmanager
def library_errors(library: str, what: str) -> Iterator[None]:
    try:
        yield
    except (VocabdbError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except (AttributeError, ImportError, NameError):
        raise  # no library refuses a file this way: the fault is ours, and must not be blamed on the model
    except BaseException as error:  # a Rust panic is no Exception
        raise CannotEncodeError(f"the {library} library {what}: {str(error)[:300]}") from error


class Encoder(ABC):
    """A working tokenizer that encodes and decodes, whichever library is underneath.

    `entries` is the vocabulary to build it from: all of it, or a subset for speed. `is_skeleton` marks a subset that is
    built without the list of merges, as by `build_skeleton`.
    """

    best_length = 16_000  # the characters of a text that it encodes most cheaply
    gains_from_threads = True

    def __init__(self, tokenizer: Tokenizer, entries: pa.Table, is_skeleton: bool = False) -> None:
        self.is_skeleton = is_skeleton
        self.tokenizer = tokenizer
        self.is_whole = tokenizer.is_whole(entries)

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """Return the ids of `text`, with BOS and EOS only if `add_special_tokens` is set.

        Saved truncation and padding are not applied, as transformers does not apply them unasked.
        """
        before, after = self.tokenizer.pipeline.bos_and_eos() if add_special_tokens else ([], [])
        return before + self.encode_each([text])[0] + after

    def encode_each(self, texts: Sequence[str]) -> list[list[int]]:
        with library_errors(self.tokenizer.settings.engine, "fails on this text"):
            return self._encode_each(texts)

    def encode_batch(self, texts: Sequence[str]) -> pa.LargeListArray:
        """Return the ids of each of `texts`, as one Arrow array of lists."""
        return pa.array(self.encode_each(texts), pa.large_list(pa.int32()))

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of `ids`, with special tokens kept."""
        with library_errors(self.tokenizer.settings.engine, "fails on these ids"):
            return self._decode(ids)

    def decode_words(self, ids: Sequence[int]) -> str:
        """Decode `ids`, and turn each end-of-word mark `</w>` left in the text into a space, as CLIPTokenizer does."""
        text, suffix = self.decode(ids), self.tokenizer.scheme.word_suffix
        return text.replace(suffix, " ").strip() if suffix and suffix in text else text

    def steps(self, text: str) -> list[Step]:
        """Return the name of each normalizer and pre-tokenizer stage, with the pieces that `text` is after it."""
        with library_errors(self.tokenizer.settings.engine, "fails on this text"):
            return self._steps(text)

    def pre_tokens(self, text: str) -> list[tuple[str, int]]:
        """Return each piece that the pre-tokenizer cuts `text` into, with its number of ids.

        The list is empty if the tokenizer has no pre-tokenizer.
        """
        return []

    def joined_bytes(self, ids: Sequence[int]) -> bytes:
        rows = self.tokenizer.rows_at(ids)
        return b"".join(rows[token_id]["bytes"] for token_id in ids if token_id in rows)

    @abstractmethod
    def _encode_each(self, texts: Sequence[str]) -> list[list[int]]: ...

    def _decode(self, ids: Sequence[int]) -> str:
        return self.joined_bytes(ids).decode(errors="replace")

    def _steps(self, text: str) -> list[Step]:
        return []
