"""Applying split patterns that come from model files."""

import itertools
from collections.abc import Sequence

import regex

from vocabdb.errors import CannotEncodeError

_SECONDS = 2.0


def split_by(patterns: Sequence[str], text: str) -> list[str]:
    """Cut the text at both ends of every match, by each pattern in turn."""
    pieces = [text]
    try:
        for pattern in patterns:
            pieces = [part for piece in pieces for part in _cut(pattern, piece)]
    except (regex.error, TimeoutError) as error:
        raise CannotEncodeError(f"the split pattern cannot be run: {error}") from error
    return pieces


def _cut(pattern: str, text: str) -> list[str]:
    ends = (end for match in regex.finditer(pattern, text, timeout=_SECONDS) for end in match.span())
    cuts = sorted({0, len(text), *ends})
    return [text[start:end] for start, end in itertools.pairwise(cuts)]
