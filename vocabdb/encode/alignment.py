"""Where in a text each of its tokens ends."""

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

_NO_CHARACTER = b"\xff"


def ends_in(text: str, values: Sequence[bytes], kinds: Sequence[str]) -> list[int]:
    """In characters. A token that ends within a character gets that character's end.

    It is exact where the tokens spell the text. Where a normalizer changed it, the nearest likeness decides.
    """
    values = [_written(text, value, kind) for value, kind in zip(values, kinds, strict=True)]
    spelled = b"".join(values).decode(errors="surrogateescape")
    sizes = (len(character.encode(errors="surrogateescape")) for character in spelled)
    by_byte = [0, *(position for position, size in enumerate(sizes, 1) for _ in range(size))]
    places = _places(spelled, text)
    return [places[by_byte[end]] for end in accumulate(map(len, values))]


def _written(text: str, value: bytes, kind: str) -> bytes:
    """The letters of `<s>` or `[UNK]` must not be matched with the text's."""
    if kind not in ("special", "unknown") or value in text.encode():
        return value
    return _NO_CHARACTER if kind == "unknown" else b""


def _places(spelled: str, text: str) -> list[int]:
    """For each position in `spelled`, that in `text`."""
    if spelled.endswith(text) or text.startswith(spelled):
        lead = max(0, len(spelled) - len(text))
        return [max(0, position - lead) for position in range(len(spelled) + 1)]
    places = [0]
    matcher = SequenceMatcher(None, _likeness(spelled), _likeness(text[: 4 * len(spelled) + 100]), autojunk=False)
    for _, start, end, first, last in matcher.get_opcodes():
        count = end - start
        places += [first + (last - first) * step // count for step in range(1, count + 1)]
    return places


def _likeness(text: str) -> list[str]:
    return [" " if own.isspace() else unicodedata.normalize("NFKD", own)[0].lower() for own in text]
