"""The one comparison of behaviour: two loaded models go in, and their differences come out, aspect by aspect.

`diff`, `check`, `convert` and `fix` all call it. Each difference has a witness, and those of ids have a size as well.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, get_args

from vocabdb.behaviour.examples import Differ, clearest, shortened_by
from vocabdb.behaviour.witnesses import in_context, witnesses
from vocabdb.chat.conversation import OPEN_CHATS, shared_start
from vocabdb.chat.matrix import MESSAGES
from vocabdb.chat.rendering import Rendering
from vocabdb.encode.behaviour import Difference, differences, stages_key
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.protocol import Loaded, Outcome, Refused, Unknown
from vocabdb.text import counted, percent, quoted
from vocabdb_data.probes import PROBES, everyday
from vocabdb_ingest import METASPACE, LayerToken, Tokenizer

Aspect = Literal["loads", "ids", "bos-eos", "pair", "special-ids", "padding", "decode", "chat", "stops"]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
OF_IDS: tuple[Aspect, ...] = ("ids", "bos-eos")
SKIPPED = ", with special tokens skipped"  # ends the name of such a witness of decoding
_JOINED = 400  # texts in one call to a slow loader
_MOST_CALLS = 5
_TRIED_ALONE = len(PROBES) + 20
_ADDED_TRIED = 60
_CHATS = {**OPEN_CHATS, "a finished chat": {"messages": MESSAGES}}
_DECODED = ("plain", "punctuation", "contractions", "leading space", "newlines", "accents", "emoji", "python")


class _NotComparedError(Exception):
    """The error for an aspect of which a loader does not tell."""


@dataclass(frozen=True)
class Witness:
    """One difference in an `aspect` of behaviour: for the input or setting `name`, the two sides give `a` and `b`."""

    aspect: Aspect
    name: str
    a: Any
    b: Any


@dataclass
class Comparison:
    """How a second loaded model behaves otherwise than a first.

    `differences` are those of `count` texts that get other ids, and `affected` is their share of the everyday ones.
    `bos_and_eos` is an example of other ids around a text, and `others` has the witnesses of the other aspects.
    `unknown` says why each aspect that was asked for was not compared.
    """

    count: int = 0
    differences: list[Difference] = field(default_factory=list)
    affected: float | None = None
    bos_and_eos: Difference | None = None
    others: list[Witness] = field(default_factory=list)
    unknown: dict[Aspect, str] = field(default_factory=dict)
    differ: Differ | None = None  # tries further texts, where the loaders are quick

    @cached_property
    def clearest(self) -> Difference | None:
        example = clearest(self.differences)
        if example and self.differ:
            return shortened_by(example, self.differ)
        return example or self.bos_and_eos

    @property
    def witnesses(self) -> list[Witness]:
        """The witnesses of all aspects, in their order. Of the texts with other ids, it has the clearest."""
        found = list(self.others)
        if self.differences and self.clearest:
            found.append(Witness("ids", self.clearest.text, self.clearest.ids, self.clearest.other_ids))
        if self.bos_and_eos:
            found.append(Witness("bos-eos", self.bos_and_eos.text, self.bos_and_eos.ids, self.bos_and_eos.other_ids))
        return sorted(found, key=lambda each: ASPECTS.index(each.aspect))

    @property
    def changes(self) -> list[Aspect]:
        """The aspects that differ."""
        return list(dict.fromkeys(each.aspect for each in self.witnesses))

    @property
    def extent(self) -> str:
        if not self.differences:
            return "in what it adds around a text"
        if self.affected:
            return f"on {share_of_everyday(self.affected)}"
        return f"on {counted(len(self.differences), 'text')} of {self.count:,}"


def in_words(witness: Witness) -> str:
    """Describe `witness` in a few words, such as `padding_side: 'right' becomes 'left'`."""
    values = [witness.a, witness.b]
    if all(isinstance(value, str) for value in values):
        values = [quoted(value[parting(*values) :], 40) for value in values]
    a, b = ("none" if value is None else str(value) for value in values)
    is_text = witness.aspect in ("ids", "bos-eos", "decode") or not witness.name.isidentifier()
    name = quoted(witness.name, 40) if is_text and witness.aspect not in ("chat", "stops", "padding") else witness.name
    return f"{name}: {a[:120]} becomes {b[:120]}"


def share_of_everyday(share: float) -> str:
    return f"{percent(share)} of everyday passages"


def compare(
    first: Outcome, second: Outcome, aspects: Collection[Aspect] = ASPECTS, passages: Sequence[str] | None = None
) -> Comparison:
    """Compare the `aspects` of two models, each as a loader took it. `passages` replace the everyday text."""
    if not (isinstance(first, Loaded) and isinstance(second, Loaded)):
        return _of_loading(first, second, aspects)
    found = Comparison()
    if not {*OF_IDS}.isdisjoint(aspects):
        try:
            found = compare_ids(first, second, passages=passages)
        except CannotEncodeError as error:
            found.unknown = dict.fromkeys(OF_IDS, str(error))
    if None in (first.bos_and_eos(), second.bos_and_eos()) and "bos-eos" in aspects:
        found.unknown["bos-eos"] = "a loader does not tell what it adds"
    for aspect, witnesses_of in _OTHER_ASPECTS.items():
        try:
            if aspect in aspects:
                found.others += [Witness(aspect, *each) for each in witnesses_of(first, second)]
        except (CannotEncodeError, _NotComparedError) as error:
            found.unknown[aspect] = str(error) or "a loader does not tell"
    return found


def _of_loading(first: Outcome, second: Outcome, aspects: Collection[Aspect]) -> Comparison:
    for side in (first, second):
        if isinstance(side, Unknown):
            return Comparison(unknown=dict.fromkeys(aspects, side.reason))
        if isinstance(side, Refused) and side.cause and side.cause.kind == "unclaimed":
            return Comparison(unknown=dict.fromkeys(aspects, side.cause.text))
    found = Comparison(unknown={aspect: "a loader refuses it" for aspect in aspects if aspect != "loads"})
    if isinstance(first, Loaded) or isinstance(second, Loaded):
        found.others.append(Witness("loads", "loading", _loading(first), _loading(second)))
    return found


def _loading(outcome: Outcome) -> str:
    if isinstance(outcome, Refused):
        return f"refused: {outcome.cause.text if outcome.cause else outcome.error}"
    return "loads"


def compare_ids(
    first: Loaded,
    second: Loaded,
    texts: Sequence[str] = (),
    passages: Sequence[str] | None = None,
    also_right: Sequence[Loaded] = (),
) -> Comparison:
    """Compare the ids that two loaded models give, and what they put around a text.

    The texts are `texts`, the witnesses of what differs, and the everyday `passages`. A text passes if `second` gives
    the ids of any of `also_right`. Raise CannotEncodeError if a side cannot encode.
    """
    around = _other_bos_and_eos(first, second, also_right)
    if first.ids_key is not None and first.ids_key == second.ids_key:
        return Comparison(affected=0.0, bos_and_eos=around)
    passages = everyday() if passages is None else passages
    texts = [*texts, *_witnesses(first, second)]
    differ = partial(_differing, first, second, also_right)
    if first.is_slow or second.is_slow:
        return _in_few_calls(_matched(texts, second), differ)
    texts = _matched([*dict.fromkeys([*texts, *passages])], second)
    found = differ(texts)
    return Comparison(len(texts), found, affected_by(found, passages), around, differ=differ)


def affected_by(found: Sequence[Difference], passages: Sequence[str]) -> float:
    """Return the share of `passages` that are among the texts with other ids."""
    texts = {each.text for each in found}
    return round(sum(passage in texts for passage in passages) / max(1, len(passages)), 4)


def _witnesses(first: Loaded, second: Loaded) -> list[str]:
    if first.tokenizer and second.tokenizer and not (first.is_slow or second.is_slow):
        return witnesses(first.tokenizer, second.tokenizer)
    return list(PROBES.values())


def _matched(texts: Sequence[str], loaded: Loaded) -> list[str]:
    """Leave out the texts that hold a special token which the loader takes for plain text by design."""
    return [text for text in texts if not any(token in text for token in loaded.unmatched)]


def _in_few_calls(texts: Sequence[str], differ: Differ) -> Comparison:
    """Compare ids where each text takes a start or a request of its own: many as one text, and a few alone."""
    joined = ["\n".join(texts[start : start + _JOINED]) for start in range(0, len(texts), _JOINED)][:_MOST_CALLS]
    found = differ(joined)
    if found and (alone := differ(texts[:_TRIED_ALONE])):
        return Comparison(min(len(texts), _TRIED_ALONE), alone)
    return Comparison(len(joined) if found else len(texts), found)


def _differing(first: Loaded, second: Loaded, also_right: Sequence[Loaded], texts: Sequence[str]) -> list[Difference]:
    ours = _standing_alone(first)
    theirs = _standing_alone(second)
    if ours and theirs:
        found = differences(ours, theirs, texts)
    else:
        found = between(texts, first.encode(texts), second.encode(texts))
    for other in also_right:
        if found:
            right = other.encode([each.text for each in found])
            found = [each for each, ids in zip(found, right, strict=True) if ids != each.other_ids]
    return found


def _standing_alone(loaded: Loaded) -> Tokenizer | None:
    """Return the one tokenizer that gives all of a model's ids, if it has not built a whole encoder that is quicker."""
    return loaded.built if isinstance(loaded, Emulated) and loaded.is_by_excerpts else None


def _other_bos_and_eos(first: Loaded, second: Loaded, also_right: Sequence[Loaded]) -> Difference | None:
    added = second.bos_and_eos()
    wanted = [ends for each in (first, *also_right) if (ends := each.bos_and_eos())]
    if added is None or not wanted or added in wanted:
        return None
    (ids,) = first.encode(["a"])
    return next(iter(between(["a"], [wanted[0][0] + ids + wanted[0][1]], [added[0] + ids + added[1]])), None)


def between(texts: Sequence[str], wanted: Sequence[list[int]], found: Sequence[list[int]]) -> list[Difference]:
    return [Difference(*each) for each in zip(texts, wanted, found, strict=True) if each[1] != each[2]]


Found = Iterator[tuple[str, Any, Any]]


def _settings(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> Found:
    """Yield each setting that both sides state, and on which they differ."""
    if first is None or second is None:
        raise _NotComparedError
    for name, value in first.items():
        if second.get(name, value) != value:
            yield name, value, second[name]


def _pair(first: Loaded, second: Loaded) -> Found:
    sides = [first.pair(), second.pair()]
    found = list(_settings(*sides))
    if not found and not all(side and "ids" in side for side in sides):
        raise _NotComparedError
    yield from found


def _special_ids(first: Loaded, second: Loaded) -> Found:
    found = [*_added_tokens(first, second)]
    if not found or None not in (first.special_ids(), second.special_ids()):
        found += _settings(first.special_ids(), second.special_ids())
    yield from found


def _added_tokens(first: Loaded, second: Loaded) -> Found:
    """Yield each text in which an added token is matched by only one side, as that token's id or None."""
    if first.ids_key is not None and first.ids_key == second.ids_key:
        return
    ours, theirs = ({each.token: each for each in _added_to(side)} for side in (first, second))
    names = sorted(ours | theirs, key=lambda name: _conduct(ours.get(name)) == _conduct(theirs.get(name)))
    texts = {text: name for name in names[:_ADDED_TRIED] for text in in_context(name)[:4]}
    for text, one, other in zip(texts, first.encode([*texts]), second.encode([*texts]), strict=True):
        a = _id_in(one, ours.get(texts[text]))
        b = _id_in(other, theirs.get(texts[text]))
        if a != b:
            yield text, a, b


def _added_to(loaded: Loaded) -> list[LayerToken]:
    tokenizer = loaded.tokenizer or loaded.model.tokenizer
    return [token for token in tokenizer.added_tokens if token.token.replace(METASPACE, " ").strip()]


def _conduct(token: LayerToken | None) -> object:
    return token and (token.id, token.normalized, token.single_word)


def _id_in(ids: list[int], token: LayerToken | None) -> int | None:
    return token.id if token and token.id in ids else None


def _padding(first: Loaded, second: Loaded) -> Found:
    return _settings(first.padding(), second.padding())


def _decode(first: Loaded, second: Loaded) -> Found:
    """Decode the first side's ids of some texts on both sides, with the special tokens kept and skipped."""
    if not (first.decodes_as_modelled and second.decodes_as_modelled):
        raise _NotComparedError("the class changes the decoded text in code of its own")
    texts = [PROBES[name] for name in _DECODED]
    if first.tokenizer and second.tokenizer:
        texts += _for_decoders(first.tokenizer, second.tokenizer)
    before, after = first.bos_and_eos() or ([], [])
    cases = [(before + ids + after, skips) for ids in first.encode(texts) for skips in (False, True)]
    names = [text + ending for text in texts for ending in ("", SKIPPED)]
    ours, theirs = ([side.decode(*case) for case in cases] for side in (first, second))
    if None in ours or None in theirs:
        raise _NotComparedError
    yield from islice((each for each in zip(names, ours, theirs, strict=True) if each[1] != each[2]), 1)


def _for_decoders(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return witnesses for two decoders: added tokens that only one calls special, and what a decoder replaces."""
    special = {token.token: token.special for token in second.added_tokens}
    texts = [f"a {t.token} b" for t in first.added_tokens if special.get(t.token, t.special) != t.special][:3]
    if stages_key(first, "decoder") != stages_key(second, "decoder"):
        stages = [*first.pipeline.section("decoder"), *second.pipeline.section("decoder")]
        texts += [f"a{stage.pattern} {stage.pattern}b" for stage in stages if stage.pattern]
        texts += PROBES.values()
    return texts


def _chat(first: Loaded, second: Loaded) -> Found:
    if not (first.model.model_files.templates or second.model.model_files.templates):
        return
    now = datetime.now()
    chats = [*_CHATS.values()]
    for name, one, other in zip(_CHATS, first.render(chats, now), second.render(chats, now), strict=True):
        if "unrendered" in (one.fault, other.fault) and all(
            side.model.model_files.templates for side in (first, second)
        ):
            raise _NotComparedError(one.message or other.message)
        if one.text != other.text:
            yield name, one.text, other.text
        elif one.text and (a := _prompt_ids(first, one)) != (b := _prompt_ids(second, other)):
            yield name, a, b


def _prompt_ids(loaded: Loaded, rendering: Rendering) -> list[int]:
    return loaded.prompt_ids(rendering.text) if rendering.ids is None else rendering.ids


def _stops(first: Loaded, second: Loaded) -> Found:
    a = stop_ids(first)
    b = stop_ids(second)
    if a is None or b is None:
        raise _NotComparedError
    if a != b:
        yield "stop ids", a, b


def stop_ids(loaded: Loaded) -> list[int] | None:
    """Return the ids at which the loader stops, or where no file tells it, those of the tokenizer's EOS."""
    return next((sorted(stops.ids) for stops in loaded.stops() if stops.ids is not None), None)


_OTHER_ASPECTS: dict[Aspect, Callable[[Loaded, Loaded], Found]] = {
    "pair": _pair,
    "special-ids": _special_ids,
    "padding": _padding,
    "decode": _decode,
    "chat": _chat,
    "stops": _stops,
}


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
