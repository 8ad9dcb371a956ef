"""The `Encoder` interface, which the wrapper of each tokenizer library implements, and what those wrappers share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vocabdb.errors import CannotEncodeError, VocabdbError
from vocabdb_ingest import LayerToken, Tokenizer

# A stage's name, and the text after it in one or more pieces.
Step = tuple[str, list[str]]


def _pattern_of(token: LayerToken) -> str:
    literal = re.escape(token.token)
    return rf"(?<!\w){literal}(?!\w)" if token.single_word else literal


class AddedSplitter:
    def __init__(self, tokens: Iterable[LayerToken]) -> None:
        self._tokens = {token.token: token for token in tokens if token.token}
        longest_first = sorted(self._tokens, key=len, reverse=True)
        choices = "|".join(_pattern_of(self._tokens[content]) for content in longest_first)
        self._pattern = re.compile(f"({choices})") if choices else None

    def encode(self, text: str, encode_plain: Callable[[str, bool], list[int]]) -> list[int]:
        """Return the ids of `text`, matching its added tokens here and leaving the rest to `encode_plain`.

        `encode_plain` gets each stretch between added tokens, and whether that stretch opens the text.
        """
        parts = self._pattern.split(text) if self._pattern else [text]
        tokens = [self._tokens[content] for content in parts[1::2]]
        ids: list[int] = []
        for position, plain in enumerate(parts[::2]):
            if position > 0 and tokens[position - 1].rstrip:
                plain = plain.lstrip()
            following = tokens[position] if position < len(tokens) else None
            if following and following.lstrip:
                plain = plain.rstrip()
            ids += encode_plain(plain, position == 0) if plain else []
            ids += [following.id] if following else []
        return ids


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
        text = self.decode(ids)
        suffix = self.tokenizer.scheme.word_suffix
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


def characters_in(texts: Sequence[str]) -> list[str]:
    """Return the distinct characters in `texts`, in code point order."""
    plain = "".join(text for text in texts if text.isascii()).encode()
    others = "".join(text for text in texts if not text.isascii()).encode("utf-32-le")
    points = np.frombuffer(others, np.uint32)
    is_there = np.zeros(points.max(initial=0x7F) + 1, np.bool_)
    is_there[np.frombuffer(plain, np.uint8)] = is_there[points] = True
    return [*map(chr, np.flatnonzero(is_there).tolist())]


def holding(texts: Sequence[str], words: Collection[str]) -> NDArray[np.int64]:
    """Return the indices of the `texts` that contain at least one of `words` as a substring."""
    is_held = np.zeros(len(texts), np.bool_)
    listed = [word for word in words if word]
    column = pa.array(texts if listed else [], pa.large_string())
    for start in range(0, len(listed), 2000):  # RE2 refuses a longer pattern
        pattern = "|".join("".join(f"\\x{{{ord(c):x}}}" for c in word) for word in listed[start : start + 2000])
        is_held |= pc.match_substring_regex(column, pattern).to_numpy(zero_copy_only=False)
    return np.flatnonzero(is_held)
