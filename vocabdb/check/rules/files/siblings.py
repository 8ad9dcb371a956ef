"""The comparison of two vocabulary files of one model by size and by how they encode text, where no id conflicts."""

from collections.abc import Iterator
from dataclasses import replace
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from vocabdb.behaviour.examples import contrast
from vocabdb.check.findings import Finding, finding
from vocabdb.edits.draft import Edit
from vocabdb.edits.vocabulary import remake
from vocabdb.encode.behaviour import Difference, behaviour_key, differences
from vocabdb.encode.probes import sampled_tokens
from vocabdb_data.probes import ORDINARY
from vocabdb_ingest import Tokenizer

_MANY_TOKENS = 1000
_SAMPLED = 60
_WHITE_SPACE = [f"a{gap}it" for gap in ("\n", "\t", "  ", "    ", "\n\n", "\r\n", " \n", "\n ", "\u00a0", "\u3000")]


def compare_siblings(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> list[Finding]:
    pair = (first_name, first, second_name, second)
    return list(_by_size(*pair)) or list(_by_behaviour(*pair))


def _by_size(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> Iterator[Finding]:
    sizes = {first_name: first.vocabulary.summary.size, second_name: second.vocabulary.summary.size}
    smaller, larger = sorted(sizes, key=lambda name: sizes[name])
    # A vocab.json may hold what tokenizer.json has as added tokens, so those count for the smaller side.
    if sizes[larger] - (first if smaller == first_name else second).size >= _MANY_TOKENS:
        yield finding(
            "warning",
            f"{larger} has {sizes[larger]:,} ordinary tokens, and {smaller} only {sizes[smaller]:,}.",
            hurts=f"Anyone who loads {smaller}: it neither produces nor decodes the others.",
            fix=f"If the vocabulary was extended, delete {smaller} or make it again from {larger}.",
            evidence={"files": [larger, smaller], "sizes": sizes},
            by_trust={larger: _remade(first_name, first, second_name, second)[larger]},
        )


def _by_behaviour(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> Iterator[Finding]:
    if first.settings.cannot_encode or second.settings.cannot_encode or "vocab.txt" in (first.format, second.format):
        return
    choices = _remade(first_name, first, second_name, second)
    if "vocab.json" in (first.format, second.format):  # it has no pipeline of its own, so only the merges can differ
        if first.merges is None or second.merges is None or first.merges.key == second.merges.key:
            return
        second = replace(second, pipeline=first.pipeline)
    first, second = map(_without_added, (first, second))
    found, spaces = _differences(first, second)
    if found or spaces:
        example = min(found or spaces, key=lambda each: (not each.text.isascii(), len(each.text)))
        is_harmful = found or (example.text.isascii() and first.scheme.is_exact and _is_telling(example, first))
        yield finding(
            "warning" if is_harmful else "note",
            f"{first_name} and {second_name} have the same tokens, "
            f"but cut {'ordinary words' if found else 'white space'} differently. "
            f"With {second_name}, {contrast(example, first, second)}.",
            hurts="Anyone who loads the file that the weights were not trained with.",
            fix="Keep the file that matches the weights, usually the base model's, and make the other from it.",
            evidence={
                "files": [first_name, second_name],
                "text": example.text,
                "file_ids": example.ids,
                "other_ids": example.other_ids,
            },
            by_trust=choices,
        )


@cached(LRUCache(32), lambda *pair: tuple(map(behaviour_key, pair)), Lock())
def _differences(first: Tokenizer, second: Tokenizer) -> tuple[list[Difference], list[Difference]]:
    """Return two lists of test texts that the tokenizers encode differently: ordinary words, and white space.

    The result is cached, since many fine-tunes have the same pair of files.
    """
    sampled = " ".join(text.strip() for text in sampled_tokens(first, _SAMPLED) if text.strip().isalpha())
    # Differences in the first word are left to `leading-space-mismatch`, and texts with unknown tokens are ignored.
    words = [f"a {text}" for text in (*sorted(ORDINARY), sampled) if text]
    found = differences(first, second, [*words, *_WHITE_SPACE])
    return (
        [each for each in found if each.text in words and _is_telling(each, first)],
        [each for each in found if each.text not in words and each.ids[:1] == each.other_ids[:1]],
    )


def _remade(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> dict[str, Edit]:
    return {first_name: remake(second_name, first), second_name: remake(first_name, second)}


def _is_telling(found: Difference, tokenizer: Tokenizer) -> bool:
    unknown = tokenizer.id_of(tokenizer.unknown_token or "")
    return unknown not in (*found.ids, *found.other_ids) and found.ids[:1] == found.other_ids[:1]


def _without_added(tokenizer: Tokenizer) -> Tokenizer:
    layer = (
        t if t.declared_in == "sentencepiece" or t.in_model else msgspec.structs.replace(t, declared_in=None)
        for t in tokenizer.layer
    )
    return replace(tokenizer, layer=tuple(layer))
