"""The ids that share their bytes, and the bytes and characters that have no id, each with its kind or its effect."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow.compute as pc

from vocabdb.encode.engines import Encoder, build_excerpt
from vocabdb.encode.normalizers import normalized
from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import ORDINARY_KINDS, Duplicate, Tokenizer

DROPPED, UNKNOWN, FAILS = "dropped", "unknown token", "encoding fails"
LOSSES = (DROPPED, UNKNOWN, FAILS)
REWRITTEN = "rewritten by the normalizer"
SEPARATOR = "separator"
IN_LONGER_TOKENS = "only inside longer tokens"
IN_WHOLE_CHARACTERS = "only inside whole characters"
NEVER_IN_UTF_8 = "never in UTF-8"
_PUNCTUATION = "‐‑–—‘’‚“”„†‡•…‰′″‹›€™−"
COMMON_CHARACTERS = "".join(map(chr, (*range(0x80), *range(0xA0, 0x100)))) + _PUNCTUATION
BYTE_FALLBACK = "byte fallback"  # the one kind that is expected


@dataclass(frozen=True)
class Missing:
    """The effect of each byte that has no token, and of each common character that is lost.

    An effect is one of LOSSES, or names why no harm is done.
    """

    bytes: dict[int, str] = field(default_factory=dict)
    characters: dict[str, str] = field(default_factory=dict)


def is_in_utf_8(byte: int) -> bool:
    return byte not in (0xC0, 0xC1) and byte < 0xF5


def missing_in(tokenizer: Tokenizer, releases: Sequence[Tokenizer] = ()) -> Missing | None:
    """Return what `tokenizer` does with the text that it lacks, or None if its files are not enough to encode.

    As in `encode`, the `releases` that transformers builds from the files overrule it where they agree.
    """
    holders = {byte: _characters_holding(byte, tokenizer) for byte in tokenizer.missing_bytes}
    characters = [*dict.fromkeys([*COMMON_CHARACTERS, *"".join(holders.values())])]
    try:
        effects = _effects(releases[0] if releases else tokenizer, characters)
        for release in releases[1:]:
            disputed = [each for each, effect in _effects(release, characters).items() if effect != effects[each]]
            effects |= _effects(tokenizer, disputed) if disputed else {}
    except CannotEncodeError:
        return None
    return Missing(
        bytes={byte: _effect_of_byte(byte, [effects[each] for each in holders[byte]]) for byte in holders},
        characters={each: effects[each] for each in COMMON_CHARACTERS if effects[each] in LOSSES},
    )


def _characters_holding(byte: int, tokenizer: Tokenizer) -> str:
    """Return some characters whose UTF-8 has `byte`, or none if the vocabulary never spells a character in bytes."""
    if byte < 0x80:
        return chr(byte)
    if not is_in_utf_8(byte) or not tokenizer.scheme.covers_bytes:
        return ""
    if byte < 0xC0:  # these are rare, and no normalizer changes them
        return b"".join(start + bytes([byte]) for start in (b"\xea\x80", b"\xe1\x91")).decode()
    seconds = {0xE0: b"\xa4", 0xED: b"\x9f", 0xF0: b"\x92", 0xF4: b"\x80"}
    length = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
    starts = (bytes([byte]) + seconds.get(byte, second) for second in (b"\xa4", b"\xb1"))
    return b"".join(start.ljust(length, b"\x85") for start in starts).decode()


def _effect_of_byte(byte: int, effects: Sequence[str]) -> str:
    if not is_in_utf_8(byte):
        return NEVER_IN_UTF_8
    if loss := next((effect for effect in effects if effect in LOSSES), None):
        return loss
    return effects[0] if byte < 0x80 else IN_WHOLE_CHARACTERS


def _effects(tokenizer: Tokenizer, characters: Sequence[str]) -> dict[str, str]:
    """Encode each character alone and, where the vocabulary has a letter for that, inside a word."""
    letters = ["a", "A", first_letter(tokenizer)]
    texts = [f"{letter}{each}{letter}" for letter in {*letters} for each in ("", *characters)]
    trial = _Trial(build_excerpt(tokenizer, [*characters, *texts]))
    letter = next((each for each in letters if trial.can_surround(each)), "")
    alone = trial.spellings(characters)
    nothing, *within = trial.spellings([f"{letter}{each}{letter}" for each in ("", *characters)])
    frame = letter or "a"
    plain, *results = normalized(tokenizer, [f"{frame}{each}{frame}" for each in ("", *characters)])
    rows = tokenizer.rows_at(tokenizer.ids_of(characters).values()).values()
    delimiters = {row["token"] for row in rows if row["bytes"] == b" "}  # such as wav2vec2's `|`
    effects = {}
    for character, first, second, result in zip(characters, alone, within, results, strict=True):
        if isinstance(first, str):
            effects[character] = first
        elif isinstance(second, str):
            effects[character] = second
        elif character in delimiters or (character.isspace() and (second != nothing or not letter)):
            effects[character] = SEPARATOR
        else:
            effects[character] = _effect(character, _between(result, plain), _gain(second, nothing))
    return effects


def _between(text: str, frame: str) -> str:
    """Return what is left of `text` without the characters of its `frame`, with a space for SentencePiece's `▁`."""
    for character in frame:
        text = text.replace(character, "", 1)
    return text.replace("▁", " ")


def _gain(spelling: bytes, frame: bytes | str) -> bytes:
    """Return the bytes that `spelling` has and its `frame` lacks, without spaces."""
    for byte in frame if isinstance(frame, bytes) else b"":
        spelling = spelling.replace(bytes([byte]), b"", 1)
    return spelling.replace(b" ", b"")


def _effect(character: str, result: str, spelling: bytes) -> str:
    """Name what became of `character`, from the normalizer's `result` for it and the bytes that its tokens spell."""
    if spelling == character.encode():
        return IN_LONGER_TOKENS
    if not result:  # taking out a control character is the normalizer's job, and taking out any other is a loss
        return REWRITTEN if unicodedata.category(character) in ("Cc", "Cf") else DROPPED
    if result != character and result.isspace():
        return REWRITTEN
    is_whole = spelling.decode(errors="ignore").encode() == spelling
    return REWRITTEN if spelling and is_whole else DROPPED


def first_letter(tokenizer: Tokenizer) -> str:
    """Return the first token that is a single letter, or "a" if there is none."""
    texts = tokenizer.tokens["text"]
    for start in range(0, len(texts), 2000):
        some = texts.slice(start, 2000)
        if len(letters := some.filter(pc.match_substring_regex(some, r"^\s*\pL\s*$"))):
            return str(letters[0].as_py().strip())
    return "a"


class _Trial:
    """An encoder whose results are read as the bytes that they spell."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        tokenizer = encoder.tokenizer
        self._unknown_id = None if tokenizer.unknown_token is None else tokenizer.id_of(tokenizer.unknown_token)

    def can_surround(self, letter: str) -> bool:
        """Return whether a word of `letter` and an added character can be encoded at all."""
        (spelling,) = self.spellings([letter * 2])
        is_kept = isinstance(spelling, bytes) and bool(spelling.strip())
        return is_kept and self._encoder.tokenizer.algorithm != "WordLevel"

    def spellings(self, texts: Sequence[str]) -> list[bytes | str]:
        """Return the joined bytes of each text's tokens, or else UNKNOWN or FAILS."""
        encodings = self._encodings(texts)
        rows = self._encoder.tokenizer.rows_at({token_id for ids in encodings for token_id in ids or ()})
        spellings: list[bytes | str] = []
        for ids in encodings:
            if ids is None:
                spellings.append(FAILS)
            elif self._unknown_id in ids:
                spellings.append(UNKNOWN)
            else:
                spellings.append(b"".join(rows[token_id]["bytes"] for token_id in ids if token_id in rows))
        return spellings

    def _encodings(self, texts: Sequence[str]) -> list[list[int] | None]:
        with suppress(CannotEncodeError):
            return [*self._encoder.encode_each(texts)]
        return [None] if len(texts) == 1 else [self._encodings([text])[0] for text in texts]


def how_obscure(group: Duplicate) -> tuple[bool, bool]:
    """Return a sort key for a group of ids with equal bytes, to pick a familiar example: the newline, then letters."""
    return group.bytes != b"\n", not group.bytes.isalpha()


def duplicate_kinds(tokenizer: Tokenizer) -> list[str]:
    """Return the kind of each group in `tokenizer.duplicates`, as the view `duplicates` describes them."""
    rows = tokenizer.rows_at({token_id for group in tokenizer.duplicates for token_id in group.ids})
    kinds = []
    for group in tokenizer.duplicates:
        tokens = [rows[token_id] for token_id in group.ids]
        if len(tokens) == 2 and sorted(token["kind"] == "byte" for token in tokens) == [False, True]:
            kinds.append(BYTE_FALLBACK)
        elif len({token["token"] for token in tokens}) < len(tokens):
            kinds.append("repeated token")
        elif any(token["kind"] not in ORDINARY_KINDS for token in tokens):
            kinds.append("added token")
        else:
            kinds.append("other spelling")
    return kinds
