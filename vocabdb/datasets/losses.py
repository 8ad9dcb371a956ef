"""The detection of the characters that a tokenizer drops, or turns into its unknown token."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from vocabdb.encode.engines import Encoder
from vocabdb.encode.missing import first_letter

Fate = Literal["kept", "dropped", "unknown"]


@dataclass
class Losses:
    """A cached test of which characters a tokenizer drops, turns into its unknown token, or collapses as white space.

    Each character is encoded once, between two letters. One that comes back in another case or form counts as kept.
    """

    encoder: Encoder
    _fates: dict[str, Fate] = field(default_factory=dict)
    _is_squeezed: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def unknown_id(self) -> int | None:
        tokenizer = self.encoder.tokenizer
        return None if tokenizer.unknown_token is None else tokenizer.id_of(tokenizer.unknown_token)

    @cached_property
    def _letter(self) -> str:
        return first_letter(self.encoder.tokenizer)

    def of(self, characters: Counter[str], extra_spaces: Counter[str]) -> tuple[int, int]:
        """Return how many bytes of a text the tokenizer drops, and how many it turns into the unknown token.

        `characters` counts the text's characters, and `extra_spaces` its white space that follows other white space.
        """
        dropped, unknown = (
            sum(len(c.encode()) * characters[c] for c in self.having(fate, characters))
            for fate in ("dropped", "unknown")
        )
        return dropped + sum(len(c.encode()) * extra_spaces[c] for c in self.squeezed(extra_spaces)), unknown

    def having(self, fate: Fate, characters: Collection[str]) -> list[str]:
        if new := [character for character in characters if character not in self._fates]:
            self._fates |= dict(zip(new, self._fates_of(new), strict=True))
        return [character for character in characters if self._fates[character] == fate]

    def squeezed(self, spaces: Iterable[str]) -> list[str]:
        """Return those of `spaces`, white-space characters, that the tokenizer keeps but collapses when repeated."""
        kept = self.having("kept", [*spaces])
        for space in (each for each in kept if each not in self._is_squeezed):
            once, twice = self._between(space, space * 2)
            self._is_squeezed[space] = once == twice
        return [space for space in kept if self._is_squeezed[space]]

    def _between(self, *middles: str) -> list[list[int]]:
        return self.encoder.encode_each([f"{self._letter}{middle}{self._letter}" for middle in middles])

    def _fates_of(self, characters: list[str]) -> list[Fate]:
        found = self._between("", *characters)
        rows = self.encoder.tokenizer.rows_at({token_id for ids in found for token_id in ids})
        plain, *spellings = (b"".join(rows[each]["bytes"] for each in ids if each in rows) for ids in found)
        is_all_unknown = self.unknown_id in found[0]
        return [
            ("kept" if is_all_unknown else "unknown") if self.unknown_id in ids else _fate(spelling, plain)
            for ids, spelling in zip(found[1:], spellings, strict=True)
        ]


def trials_of(characters: Collection[str], letter: str) -> list[str]:
    """Return every text that `Losses` may encode to judge `characters`, under a tokenizer whose first is `letter`."""
    middles = ["", *characters, *(character * 2 for character in characters if character.isspace())]
    return [f"{letter}{middle}{letter}" for middle in middles]


def _fate(spelling: bytes, plain: bytes) -> Fate:
    is_whole = spelling.decode(errors="ignore").encode() == spelling
    return "kept" if is_whole and spelling != plain else "dropped"
