"""The splitting of a long text into pieces whose token counts add up to the count of the whole text.

A cut goes after a letter and before a space or a punctuation mark, where no token of the vocabulary has those two side
by side, and where a trial shows that the tokens before the cut do not depend on what follows. Each piece is then
encoded with the end of the previous piece in front, so that it gets no prefix space of its own.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import regex
from numpy.typing import NDArray

from vocabdb.encode.engines import Encoder
from vocabdb.errors import CannotEncodeError

LONGEST_PIECE = 4_000_000  # characters
_PLACES = regex.compile(r"(?<=[\p{L}\p{M}\p{N}])[\s\p{P}]")
_SHORTEST_CONTEXT = 48
_TRIALS = 8


@dataclass(frozen=True)
class Piece:
    """A piece of a long text to count. Its first `skipped` tokens repeat the previous piece, and are not counted."""

    text: str
    skipped: int


@dataclass
class Cutter:
    """The splitter of a long text into pieces of about `piece` characters, at places that keep its token count."""

    encoder: Encoder
    piece: int  # characters

    @cached_property
    def _context(self) -> int:
        return max([_SHORTEST_CONTEXT, *(len(token.token) + 1 for token in self.encoder.tokenizer.added_tokens)])

    @cached_property
    def _spanned(self) -> NDArray[np.bool_]:
        """A 256 by 256 table that says, for each pair of bytes, whether some token has the two side by side."""
        tokenizer = self.encoder.tokenizer
        tokens = tokenizer.tokens["bytes"].to_pylist()
        if tokenizer.scheme.word_suffix:  # the space that ends such a token is no character of the text
            tokens = [token.removesuffix(b" ") for token in tokens]
        joined = np.frombuffer(b"\xff".join(tokens), np.uint8)
        spanned = np.zeros((256, 256), np.bool_)
        spanned[joined[:-1], joined[1:]] = True
        return spanned

    def pieces(self, blocks: Iterable[str]) -> Iterator[Piece]:
        rest = ""
        skipped = 0
        start = self._context + self.piece
        for block in blocks:
            rest = rest + block
            first = 0
            while start + self.piece + self._context <= len(rest):
                if found := self._cut_in(rest, start):
                    yield Piece(rest[first : found[0]], skipped)
                    first = found[0] - self._context
                    skipped = found[1]
                    start = found[0]
                start += self.piece
            rest = rest[first:]
            start = start - first
            if len(rest) > LONGEST_PIECE:
                raise CannotEncodeError(
                    f"{LONGEST_PIECE:,} characters in a row have no place for a cut; split the file"
                )
        yield Piece(rest, skipped)

    def _cut_in(self, text: str, start: int) -> tuple[int, int] | None:
        """Find the first offset from `start` at which `text` can be cut without changing its tokens, or return None.

        Return the offset, and the number of tokens in the context before it, which the next piece repeats.
        """
        places = (found.start() for found in _PLACES.finditer(text, start, start + self.piece))
        for place in islice((each for each in places if not self._is_spanned(text[each - 1], text[each])), _TRIALS):
            before = text[place - self._context : place]
            alone, joined = (
                self.encoder.encode(each) for each in (before, before + text[place : place + self._context])
            )
            if alone and joined[: len(alone)] == alone:
                return place, len(alone)
        return None

    def _is_spanned(self, left: str, right: str) -> bool:
        """Return whether some token may span the adjacent characters `left` and `right`, as they are or normalized."""
        lefts = {left, left.lower(), unicodedata.normalize("NFKC", left)}
        rights = {right, unicodedata.normalize("NFKC", right), *([" "] if right.isspace() else [])}
        return any(self._spanned[a.encode()[-1], b.encode()[0]] for a in lefts for b in rights)
