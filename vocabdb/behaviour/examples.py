"""Helpers that shrink a text on which two tokenizers differ to a short example, and describe it in a sentence."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise, takewhile

from vocabdb.encode.behaviour import Difference, differences
from vocabdb.text import quoted
from vocabdb_data.probes import ORDINARY, everyday
from vocabdb_ingest import Tokenizer

# A function that encodes texts with two tokenizers, and returns those whose ids differ.
Differ = Callable[[Sequence[str]], list[Difference]]
_SHORT_ENOUGH = 8  # characters
_WORDS_TRIED, _STARTS_TRIED = 30, 40
_TOKENS_SHOWN = 4


def shortened(found: Difference, first: Tokenizer, second: Tokenizer) -> Difference:
    """Shrink the text in `found` to a short part that the tokenizers `first` and `second` still encode differently."""
    return shortened_by(found, lambda texts: differences(first, second, texts))


def shortened_by(found: Difference, differ: Differ) -> Difference:
    """Shrink the text in `found` to the shortest part for which the function `differ` still reports different ids.

    The part is a word or two, or a few characters that are tokenized as they were in the whole text.
    """
    if len(found.text) <= _SHORT_ENOUGH:
        return found
    if found.text not in ORDINARY and found.text in everyday():  # a few characters would not look like everyday text
        return min([*differ(_pairs_of_words(found.text)), found], key=lambda each: len(each.text))
    words = _runs_of_words(found.text)
    characters = _runs_of_characters(found.text)
    parts = differ(list(dict.fromkeys([*words, *characters]))) if words or characters else []
    alike = (each for each in parts if each.text in words or _is_part_of(each, found))
    return min([*alike, found], key=lambda each: len(each.text))


def _pairs_of_words(text: str) -> list[str]:
    """Return each two neighbouring words of `text`, with the white space between them."""
    spans = [match.span() for match in re.finditer(r"[^ ]+", text)]
    pairs = (text[first[0] : second[1]] for first, second in pairwise(spans))
    return [pair for pair in dict.fromkeys(pairs) if pair == pair.strip() and len(pair) > _SHORT_ENOUGH]


def _runs_of_words(text: str) -> list[str]:
    words = text.split(" ")
    runs = (" ".join(words[start : start + count]) for count in (1, 2) for start in range(len(words[:_WORDS_TRIED])))
    return [run for run in runs if len(run) > 2 and run == run.strip()] if len(text) >= 2 * _SHORT_ENOUGH else []


def _runs_of_characters(text: str) -> list[str]:
    """Return slices of 2 to 4 characters of `text`, as candidate examples for unspaced scripts and white space."""
    slices = (text[start : start + count] for count in (2, 3, 4) for start in range(len(text[:_STARTS_TRIED])))
    return [run for run in slices if run.strip() and not (run.isascii() and run.replace(" ", "", 1).isalnum())]


def _is_part_of(part: Difference, whole: Difference) -> bool:
    """Return whether, for both tokenizers, the ids of the shortened example `part` occur within those of `whole`.

    That keeps a shortened example from showing another fault. A first id that both tokenizers give is ignored, since it
    may hold the space that is put before a text.
    """
    first = 1 if part.ids[:1] == part.other_ids[:1] else 0
    sides = ((part.ids[first:], whole.ids), (part.other_ids[first:], whole.other_ids))
    return all(any(ids[start : start + len(run)] == run for start in range(len(ids) + 1)) for run, ids in sides)


def contrast(found: Difference, first: Tokenizer, second: Tokenizer) -> str:
    """Describe in a sentence how `second` tokenizes a text differently from `first`.

    For example: `'2023' is tokenised as '20' (508) + '23' (1419), not '202' (2366) + '3' (18)`. A long list starts at
    the first token that differs.
    """
    meant = list(_readable(found.ids, first))
    got = list(_readable(found.other_ids, second))
    shared = sum(1 for _ in takewhile(lambda pair: pair[0][0] == pair[1][0], zip(meant, got, strict=False)))
    start = shared if len(meant + got) > 2 * _TOKENS_SHOWN else 0
    start = max(0, min(start, len(meant) - 1, len(got) - 1))
    return f"{quoted(found.text, 40)} is tokenised as {_spelled(got, start)}, not {_spelled(meant, start)}"


def _readable(ids: list[int], tokenizer: Tokenizer) -> Iterator[tuple[list[int], bytes]]:
    """Yield (ids, bytes) for each token of `ids`. Tokens that share one UTF-8 character come as one group."""
    rows = tokenizer.rows_at(ids)
    values = [rows[token_id]["bytes"] if token_id in rows else b"?" for token_id in ids]
    text = b"".join(values)
    first = 0
    for last, end in enumerate(accumulate(map(len, values)), 1):
        continues_character = end < len(text) and 0x80 <= text[end] < 0xC0
        if not continues_character:
            yield ids[first:last], b"".join(values[first:last])
            first = last


def _spelled(tokens: Sequence[tuple[list[int], bytes]], start: int) -> str:
    shown = [f"{quoted(value)} ({', '.join(map(str, ids))})" for ids, value in tokens[start : start + _TOKENS_SHOWN]]
    lead = "… " if start else ""
    tail = " …" if tokens[start + _TOKENS_SHOWN :] else ""
    return f"{lead}{' + '.join(shown)}{tail}" if shown else "nothing"


def clearest(found: Sequence[Difference]) -> Difference | None:
    """Pick the best example among texts whose ids differ.

    That is the shortest plain sentence, or the first everyday passage, since the commonest kinds come first, or else
    the shortest text.
    """
    places = {text: place for place, text in enumerate(everyday()) if text not in ORDINARY}

    def obscurity(each: Difference) -> tuple[bool, int, int]:
        return each.text not in ORDINARY, places.get(each.text, len(everyday())), len(each.text)

    return min(found, key=obscurity, default=None)
