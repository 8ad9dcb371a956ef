"""The comparison of the ids that a loader gives with the ids that the model's files intend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from vocabdb.behaviour.examples import Differ, shortened_by
from vocabdb.chat.conversation import shared_start
from vocabdb.chat.rendering import Rendering
from vocabdb.chat.templates import conversation_of
from vocabdb.encode.behaviour import Difference
from vocabdb.encode.probes import _SAMPLED, added_texts, sampled_tokens
from vocabdb.loaders.protocol import Loaded
from vocabdb.text import counted
from vocabdb_data.probes import ORDINARY, PROBES
from vocabdb_ingest import ModelFiles

_JOINED = 400  # texts in one call to a slow loader
_MOST_CALLS = 5
_TRIED_ALONE = len(PROBES) + 20


@dataclass(frozen=True)
class Comparison:
    """The result of comparing a loader's ids with the intended ids on `count` texts.

    `differences` are the texts that got other ids. `bos_and_eos` is an example of the loader adding another BOS or EOS,
    if it does.
    """

    count: int
    differences: list[Difference]
    bos_and_eos: Difference | None = None
    differ: Differ | None = None  # tries further texts, where the loaders are quick

    @cached_property
    def clearest(self) -> Difference | None:
        example = clearest(self.differences)
        return shortened_by(example, self.differ) if example and self.differ else example or self.bos_and_eos

    @property
    def extent(self) -> str:
        if not self.differences:
            return "in what it adds around a text"
        return f"on {counted(len(self.differences), 'text')} of {self.count}"


def compare(loaded: Loaded, meant: Sequence[Loaded], texts: Sequence[str]) -> Comparison:
    """Encode `texts` with the loader in `loaded`, and compare its ids with those of the reference tokenizers `meant`.

    A text passes if it matches any reference. A difference shows the ids of the first.
    """
    texts = [text for text in texts if not any(token in text for token in loaded.unmatched)]
    joined = ["\n".join(texts[start : start + _JOINED]) for start in range(0, len(texts), _JOINED)][:_MOST_CALLS]
    is_slow = loaded.is_slow or meant[0].is_slow
    found = _differing(loaded, meant, joined if is_slow else texts)
    if found and is_slow:
        alone = _differing(loaded, meant, texts[:_TRIED_ALONE])
        return Comparison(min(len(texts), _TRIED_ALONE), alone) if alone else Comparison(len(joined), found)
    differ = None if is_slow else partial(_differing, loaded, meant)
    return Comparison(len(texts), found, _other_bos_and_eos(loaded, meant), differ)


def _differing(loaded: Loaded, meant: Sequence[Loaded], texts: Sequence[str]) -> list[Difference]:
    found = between(texts, meant[0].encode(texts), loaded.encode(texts))
    for other in meant[1:]:
        also = other.encode([each.text for each in found]) if found else []
        found = [each for each, ids in zip(found, also, strict=True) if ids != each.other_ids]
    return found


def _other_bos_and_eos(loaded: Loaded, meant: Sequence[Loaded]) -> Difference | None:
    added = loaded.bos_and_eos()
    wanted = [ends for each in meant if (ends := each.bos_and_eos())]
    if added is None or not wanted or added in wanted:
        return None
    (ids,) = meant[0].encode(["a"])
    return next(iter(between(["a"], [wanted[0][0] + ids + wanted[0][1]], [added[0] + ids + added[1]])), None)


def between(texts: Sequence[str], wanted: Sequence[list[int]], found: Sequence[list[int]]) -> list[Difference]:
    return [Difference(*each) for each in zip(texts, wanted, found, strict=True) if each[1] != each[2]]


def clearest(found: Sequence[Difference]) -> Difference | None:
    """Pick the best example among texts whose ids differ: the shortest, with ordinary words preferred."""
    return min(found, key=lambda each: (each.text not in ORDINARY, len(each.text)), default=None)


def prompt_text(loaded: Loaded, rendering: Rendering, served_by: Loaded | None = None) -> str:
    """Return a rendered prompt with the BOS that its loader would add, so that two prompts can be compared as text.

    If the text comes straight from a Jinja template, pass the loader that would serve it as `served_by`. That loader's
    BOS is then added, unless the text already starts with it.
    """
    tokenizer = loaded.model.tokenizer
    text = rendering.text
    before = ((served_by or loaded).bos_and_eos() or ([], []))[0]
    bos = "".join(tokenizer.name_at(token_id) or "" for token_id in before)
    if served_by:
        return text if text.startswith(bos) or not served_by.adds_bos_to_chats else bos + text
    return bos + text if loaded.adds_bos_to_chats else text


def parting(first: str, second: str) -> int:
    """Return the offset ten characters before two texts first differ, from which to quote them."""
    return max(0, len(shared_start(first, second)) - 10)


def texts_of(model_files: ModelFiles) -> list[str]:
    """Return the texts on which to test a loader with this model.

    They are the built-in test texts, a rendered chat, texts around added tokens, and a sample of the vocabulary.
    """
    if (tokenizer := model_files.tokenizer) is None:
        return [PROBES["plain"]]
    chat = conversation_of(model_files)
    added = " ".join(token.token for token in tokenizer.added_tokens[-_SAMPLED:])
    own = [chat.prompt if chat else "", *added_texts(tokenizer, tokenizer), added, *sampled_tokens(tokenizer, _SAMPLED)]
    return list(dict.fromkeys([*PROBES.values(), *filter(None, own)]))
