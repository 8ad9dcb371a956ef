"""The bytes of a text that a tokenizer drops, or hides behind its unknown token."""

from dataclasses import dataclass, field
from functools import cached_property

from vocabdb.encode.engines import Encoder
from vocabdb.measure.texts import Text


@dataclass
class Losses:
    """Each character is tried once, between two letters. One that comes back in another case or form is kept."""

    encoder: Encoder
    _fates: dict[str, str] = field(default_factory=dict)

    @cached_property
    def unknown_id(self) -> int | None:
        tokenizer = self.encoder.tokenizer
        return None if tokenizer.unknown_token is None else tokenizer.id_of(tokenizer.unknown_token)

    @cached_property
    def _bytes(self) -> dict[int, bytes]:
        tokens = self.encoder.tokenizer.tokens
        return dict(zip(tokens["id"].to_pylist(), tokens["bytes"].to_pylist(), strict=True))

    @cached_property
    def _letter(self) -> str:
        texts = (value.decode(errors="ignore").strip() for value in self._bytes.values())
        return next((text for text in texts if len(text) == 1 and text.isalpha()), "a")

    def of(self, text: Text) -> tuple[int, int]:
        """The bytes that are dropped, and those that become unknown."""
        new = [character for character in text.characters if character not in self._fates]
        self._fates |= dict(zip(new, self._fates_of(new), strict=True))
        dropped, unknown = (
            sum(len(c.encode()) * count for c, count in text.characters.items() if self._fates[c] == fate)
            for fate in ("dropped", "unknown")
        )
        squeezed = (c for c in text.extra_spaces if self._fates[c] == "kept" and self._is_squeezed(c))
        return dropped + sum(len(c.encode()) * text.extra_spaces[c] for c in squeezed), unknown

    def _between(self, *middles: str) -> list[list[int]]:
        return self.encoder.encode_each([f"{self._letter}{middle}{self._letter}" for middle in middles])

    def _fates_of(self, characters: list[str]) -> list[str]:
        bare, *found = self._between("", *characters)
        plain = self._spelled(bare)
        return [self._fate(ids, plain, self.unknown_id in bare) for ids in found]

    def _fate(self, ids: list[int], plain: bytes, is_all_unknown: bool) -> str:
        if self.unknown_id in ids:
            return "kept" if is_all_unknown else "unknown"
        spelled = self._spelled(ids)
        is_whole = spelled.decode(errors="ignore").encode() == spelled
        return "kept" if is_whole and spelled != plain else "dropped"

    def _spelled(self, ids: list[int]) -> bytes:
        return b"".join(self._bytes.get(token_id, b"") for token_id in ids)

    def _is_squeezed(self, space: str) -> bool:
        once, twice = self._between(space, space * 2)
        return once == twice
