"""Finds how a tokenizer treats letter case, accents, Unicode forms, digits and white space.

It tries sample texts and reads no settings, so it works alike for every file format.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from vocabdb.encode.engines import Encoder, build_excerpt, sample_word
from vocabdb.errors import CannotEncodeError
from vocabdb_ingest import Tokenizer

_CAPITALS, _ACCENTED = "HELLO", "caf\u00e9"
_LIGATURE = "\ufb01"
# Each letter is tried composed and decomposed. Stripping accents leaves the Hangul one alone, but it is too long
# for the tokenizers library to look up in a character map.
_LETTERS = {letter: unicodedata.normalize("NFD", letter) for letter in "\u00f1\ud55c"}
_PROBE = " ".join([_CAPITALS, _ACCENTED, _LIGATURE, *_LETTERS, *_LETTERS.values()])
# Round numbers and years, for which any vocabulary that joins digits has tokens.
_NUMBERS = ("10000000", "1000000000", "20192018", "1234567890", "12012", "5000", "19991", "100", "10")
_RUNS = {"spaces": "a        a", "line breaks": "a\n\n\n\na"}
_GROUPS = {2: "pairs", 3: "threes"}


@dataclass(frozen=True)
class TextTraits:
    """How a tokenizer treats case, accents, Unicode forms, digits and spaces: a row of the `text_handling` view.

    All fields are None if the model's files are not enough to encode.
    """

    lowercases: bool | None = None
    strips_accents: bool | None = None
    unicode_form: str | None = None
    digits: str | None = None
    white_space: str | None = None
    leading_space: str | None = None


def traits_of(tokenizers: Sequence[Tokenizer]) -> TextTraits:
    """Return how a model treats case, accents, Unicode forms and digits.

    `tokenizers` has the file's own tokenizer first, then those that transformers releases build from it. As in
    `encode`, the releases overrule the file where they agree.
    """
    own, *loaded = map(_traits, tokenizers)
    agreed = {name: {getattr(each, name) for each in loaded} for name in vars(own)}
    return TextTraits(**vars(own) | {name: values.pop() for name, values in agreed.items() if len(values) == 1})


def _traits(tokenizer: Tokenizer) -> TextTraits:
    try:
        word = sample_word(tokenizer)
        encoder = build_excerpt(tokenizer, [*_NUMBERS, *_RUNS.values(), "a a", word[1] if word else ""])
        text = _normalized(encoder, _PROBE)
        digits = _digits(encoder)
        white_space = _white_space(encoder)
        leading_space = _leading_space(encoder, *word) if word else None
    except CannotEncodeError:
        return TextTraits()
    has_accent = "\u0301" in unicodedata.normalize("NFD", text)
    return TextTraits(
        lowercases=_CAPITALS.lower() in text,
        strips_accents=not has_accent,
        unicode_form=_unicode_form(text),
        digits=digits,
        white_space=white_space,
        leading_space=leading_space,
    )


def _normalized(encoder: Encoder, text: str) -> str:
    steps = [pieces for stage, pieces in encoder.steps(text) if stage.startswith("normalizer")]
    return "".join(steps[-1]) if steps else text


def _unicode_form(normalized: str) -> str:
    for composed, decomposed in _LETTERS.items():
        for form, spelling in (("C", composed), ("D", decomposed)):
            if normalized.count(spelling) == 2:
                return f"NF{'K' if _LIGATURE not in normalized else ''}{form}"
    return "none"


def _digits(encoder: Encoder) -> str | None:
    """Return how `encoder` splits numbers, such as `single`, `threes from the right` or `learned`.

    It is None if the digits do not come back from the ids, as in a vocabulary of proteins.
    """
    cuts = []
    for number, ids in zip(_NUMBERS, encoder.encode_each(_NUMBERS), strict=True):
        rows = encoder.tokenizer.rows_at(ids)
        pieces = [b"".join(re.findall(rb"\d", rows[i]["bytes"])) for i in ids if i in rows]
        if b"".join(pieces) != number.encode():
            return None
        cuts.append((len(number), set(accumulate(map(len, pieces)))))
    if all({*range(1, length)} <= ends for length, ends in cuts):
        return "single"
    for size, name in _GROUPS.items():
        if all({*range(size, length, size)} <= ends for length, ends in cuts):
            return name
        if all({*range(length, 0, -size)} <= ends for length, ends in cuts):
            return f"{name} from the right"
    return "learned"


def _white_space(encoder: Encoder) -> str | None:
    """Return how `encoder` cuts a run of spaces and one of line breaks, or None if it cannot encode the letter `a`."""
    if encoder.joined_bytes(encoder.encode("a a")).split() != [b"a", b"a"]:
        return None
    cuts = {}
    for name, text in _RUNS.items():
        run = text.strip("a").encode()
        ids = encoder.encode(text)
        rows = encoder.tokenizer.rows_at(ids)
        pieces = [rows[token_id]["bytes"] for token_id in ids if token_id in rows]
        if run not in b"".join(pieces):
            cuts[name] = "lost"
        else:
            cuts[name] = "joined" if any(run[:2] in piece for piece in pieces) else "single"
    return ", ".join(f"{name} {cut}" for name, cut in cuts.items())


def _leading_space(encoder: Encoder, token_id: int, word: str) -> str:
    """Return whether a space is `added` before a text and `stripped` on decoding, given a spaced `word`'s token."""
    is_added = encoder.joined_bytes(encoder.encode(word.strip())).startswith(b" ")
    is_stripped = not encoder.decode([token_id]).startswith(" ")
    return " and ".join(name for name, holds in {"added": is_added, "stripped": is_stripped}.items() if holds) or "kept"
