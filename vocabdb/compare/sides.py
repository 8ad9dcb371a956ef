"""The two sides of a `diff`, and what their comparison means for a conversion or a chat."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import islice

from vocabdb.behaviour.compare import ASPECTS, Aspect, Comparison, Witness, between, compare, compare_ids, prompt_text
from vocabdb.behaviour.witnesses import unexplained
from vocabdb.chat.conversation import OPEN_CHATS
from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.chat.templates import Stops, conversation_of, default_template
from vocabdb.compare.chats import ChatChanges, template_changes
from vocabdb.compare.results import BehaviourVerdict, Change
from vocabdb.compare.settings import is_conversion, records_templates, roles_of, source_and_conversion
from vocabdb.encode.behaviour import Difference, stages_key
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.default import DefaultLoader, chat_loader, default_stops
from vocabdb.loaders.emulation import TEMPLATE
from vocabdb.loaders.file import File
from vocabdb.loaders.ollama.emulated import InOllama
from vocabdb.loaders.protocol import Loaded, Loader, Outcome
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.text import listed
from vocabdb_data.probes import ORDINARY, PROBES, everyday
from vocabdb_ingest import METASPACE, Model, Tokenizer

BOS_AND_EOS = "BOS and EOS around a text"
NO_TEMPLATE = "(no template)"
_SAMPLED = 150
_WITNESSES_LISTED = 20
_OF_ONE_FORMAT: tuple[Aspect, ...] = ("pair", "special-ids", "padding", "decode")


@dataclass
class Behaviour:
    """The differences found by running two tokenizers on the same test texts and chats.

    `unknown` says why some part could not be compared. `inexpressible` are texts that differ only because of a setting
    that a GGUF cannot store, and `tolerated` those that differ so in every conversion: in the space before a text or
    beside a special token. `others` are the witnesses of the aspects that have no list of their own.
    """

    texts: list[Change] = field(default_factory=list)
    prompts: list[Change] = field(default_factory=list)
    inexpressible: list[Change] = field(default_factory=list)
    tolerated: list[Change] = field(default_factory=list)
    lost_stops: list[int] = field(default_factory=list)
    is_random: bool = False  # BPE dropout is on, on one side only
    unknown: str | None = None
    others: list[Witness] = field(default_factory=list)
    affected: float | None = None
    not_compared: list[Aspect] = field(default_factory=list)

    @property
    def has_other_input(self) -> bool:
        return bool(self.texts or self.prompts or self.inexpressible or self.is_random)

    @property
    def verdict(self) -> BehaviourVerdict:
        if self.changes:
            return "differs"
        return "unknown" if self.unknown else "same"

    @property
    def changes(self) -> list[Aspect]:
        has_ids = self.is_random or any(each.name != BOS_AND_EOS for each in (*self.texts, *self.inexpressible))
        has_ends = any(each.name == BOS_AND_EOS for each in self.texts)
        listed = {"ids": has_ids, "bos-eos": has_ends, "chat": self.prompts, "stops": self.lost_stops}
        others = {each.aspect for each in self.others}
        return [aspect for aspect in ASPECTS if listed.get(aspect) or aspect in others]


@dataclass(frozen=True)
class Side:
    """One of the two models in a `diff`, loaded and ready to run.

    `texts` is the loaded tokenizer that encodes text, and `chats` the one that renders prompts and gives stop ids. With
    `is_asked`, both come from the loader that the user named.
    """

    model: Model
    texts: Outcome
    chats: Outcome
    is_asked: bool = False

    @classmethod
    def of_files(cls, model: Model) -> "Side":
        """Load `model` for comparison as its files describe it, with no loader named by the user.

        A GGUF is taken as written, since it is not at fault where llama.cpp only approximates its split pattern.
        """
        loaded = (File() if model.tokenizer.format == "gguf" else DefaultLoader()).load(model)
        return cls(model, loaded, loaded)

    @classmethod
    def of(cls, model: Model, loader: Loader | None) -> "Side":
        """Load `model` for comparison in `loader`, if one is given and reads the model's format.

        Otherwise texts are encoded as the files describe, and chats are rendered by the program that the model is
        packaged for, such as Ollama.
        """
        if loader and loader.reads(model):
            loaded = loader.load(model).require(model)
            return cls(model, loaded, loaded, is_asked=True)
        side = cls.of_files(model)
        own = chat_loader(model)
        return replace(side, chats=own.load(model)) if own else side

    @property
    def loaded(self) -> Loaded:
        return self.texts.require(self.model)

    @property
    def has_own_chats(self) -> bool:
        return not isinstance(self.chats, Loaded) or bool(self.chats.own_template)

    def stops(self) -> list[Stops]:
        own = self.chats.stops() if isinstance(self.chats, Loaded) else []
        return own or default_stops(self.model)

    def stop_ids(self) -> list[int] | None:
        return self.stops()[0].ids


def behaviour_of(
    first: Side, second: Side, texts: Sequence[str] = (), passages: Sequence[str] | None = None
) -> Behaviour:
    """Compare the two sides, on the user's `texts` too. `passages` replace the everyday text."""
    a, b = first.model, second.model
    is_asked = first.is_asked or second.is_asked
    dropouts = [bool(model.tokenizer.pipeline.model.config.get("dropout")) for model in (a, b)]
    found = Behaviour(is_random=dropouts[0] != dropouts[1], lost_stops=_lost_stops(first, second))
    prompt = _compare_prompts(first, second, found)
    if not is_asked and (a.model_files.key, a.tokenizer.key, a.file) == (b.model_files.key, b.tokenizer.key, b.file):
        return replace(found, affected=0.0)
    try:
        _compare_ids(first, second, [*texts, *([] if is_conversion(a, b) else [prompt])], passages, found)
        if is_conversion(a, b):
            _set_apart_the_inexpressible(found, first, second, texts, prompt)
    except CannotEncodeError as error:
        found.not_compared.append("ids")
        if is_asked or a.tokenizer.key != b.tokenizer.key:
            found.unknown = f"{a.name} or {b.name} cannot be encoded exactly: {error}"
    _compare_bos_and_eos(first, second, found)
    _compare_the_rest(first, second, found)
    if not found.changes and _has_other_decoder(first.model.tokenizer, second.model.tokenizer):
        found.unknown = found.unknown or "the decoders differ, and no text was found that shows it"
    found.others += _gained_stops(first, second)
    return found


def _views(first: Side, second: Side) -> list[tuple[Loaded, Loaded]]:
    """Return the pairs to compare: also as tokenizers reads two tokenizer.json, and as transformers reads two folders.

    Each of those may show what the others overrule.
    """
    views = [(first.loaded, second.loaded)]
    models = (first.model, second.model)
    if first.is_asked or second.is_asked or first.model.tokenizer.format != second.model.tokenizer.format:
        return views
    loaders: list[Loader] = [File()] if first.model.tokenizer.states_pipeline else []
    if all(model.file is None and records_templates(model) for model in models):
        loaders += [release for release in PINNED if all(map(release.reads, models))]
    for loader in loaders:
        a, b = (loader.load(model) for model in models)
        if isinstance(a, Loaded) and isinstance(b, Loaded):
            views.append((a, b))
    return views


def _compare_ids(
    first: Side, second: Side, texts: Sequence[str], passages: Sequence[str] | None, found: Behaviour
) -> None:
    tried = set()
    for a, b in _views(first, second):
        if (a.ids_key, b.ids_key) in tried:
            continue
        tried.add((a.ids_key, b.ids_key))
        ids = compare_ids(a, b, [text for text in texts if text], passages)
        if ids.affected is not None:
            found.affected = max(found.affected or 0.0, ids.affected)
        if ids.differences:
            found.texts = [Change(each.text, each.ids, each.other_ids) for each in _shown(ids, texts, passages)]
            return
    if not (first.is_asked or second.is_asked) and (
        parts := unexplained(first.model.tokenizer, second.model.tokenizer)
    ):
        found.not_compared.append("ids")
        found.unknown = found.unknown or f"the {listed(parts)} differ, and no text was found that shows it"


def _shown(ids: Comparison, own: Sequence[str], passages: Sequence[str] | None) -> list[Difference]:
    """Return the differences to list: on the user's `own` texts and the test texts, and the first few of the others."""
    named = {*own, *PROBES.values()}
    usual = {*(everyday() if passages is None else passages)}
    ordered = sorted(ids.differences, key=lambda each: (each.text not in own, each.text not in usual))
    others = {each.text for each in islice((each for each in ordered if each.text not in named), _WITNESSES_LISTED)}
    return [each for each in ordered if each.text in named or each.text in others]


def _compare_the_rest(first: Side, second: Side, found: Behaviour) -> None:
    """Compare the aspects that only two files of one format state alike, such as a pair's type ids."""
    if first.model.tokenizer.format != second.model.tokenizer.format:
        found.not_compared += _OF_ONE_FORMAT
        return
    if "ids" in found.not_compared and first.model.tokenizer.settings.cannot_encode:
        found.not_compared += _OF_ONE_FORMAT
        return
    seen: dict[Aspect, list[Witness]] = {}
    compared: set[Aspect] = set()
    for a, b in _views(first, second):
        rest = compare(a, b, [aspect for aspect in _OF_ONE_FORMAT if aspect not in seen])
        compared |= {*_OF_ONE_FORMAT} - rest.unknown.keys()
        seen |= {aspect: [each for each in rest.others if each.aspect == aspect] for aspect in rest.changes}
    if found.texts:  # other ids change a pair and what is decoded too, which says nothing new
        seen = {aspect: own for aspect, own in seen.items() if aspect not in ("pair", "decode")}
    found.others = [each for own in seen.values() for each in own[:_WITNESSES_LISTED]]
    found.not_compared += [aspect for aspect in _OF_ONE_FORMAT if aspect not in compared]


def _has_other_decoder(first: Tokenizer, second: Tokenizer) -> bool:
    are_stated = first.states_pipeline and first.format == second.format
    return are_stated and stages_key(first, "decoder") != stages_key(second, "decoder")


def _set_apart_the_inexpressible(found: Behaviour, first: Side, second: Side, own: Sequence[str], prompt: str) -> None:
    """Move the texts that no GGUF could encode as its source does out of `found.texts`. The user's `own` stay."""
    a, b = first.model, second.model
    source = source_and_conversion(a, b)[0].tokenizer
    specials = [token.token for token in source.added_tokens if token.special and token.token.strip()]
    changes = found.texts
    found.texts = []
    for change in changes:
        if change.name not in own and any(name in change.name for name in specials):
            found.tolerated.append(change)  # lost markers and the chat prompt are tried below
        elif change.name in own or _is_recordable(change.name, source):
            found.texts.append(change)
        elif _is_for_its_first_space(change, first, second):
            found.tolerated.append(change)
        else:
            found.inexpressible.append(change)
    found.texts += _changes(first, second, _lost_markers(a, b))
    if not found.texts:
        found.inexpressible += _changes(first, second, _with_added_tokens(a, b, prompt))


def _compare_bos_and_eos(first: Side, second: Side, found: Behaviour) -> None:
    ends = [
        side.loaded.bos_and_eos() if side.is_asked or side.model.tokenizer.states_bos_and_eos else None
        for side in (first, second)
    ]
    if ends[0] and ends[1] and ends[0] != ends[1]:
        found.texts.insert(0, Change(BOS_AND_EOS, [*ends[0][0], *ends[0][1]], [*ends[1][0], *ends[1][1]]))
    elif None in ends and any(map(any, filter(None, ends))):
        silent = (first, second)[ends.index(None)].model.name
        found.unknown = found.unknown or f"{silent} does not say whether BOS or EOS is added, and the other adds one"


def _changes(first: Side, second: Side, texts: Sequence[str]) -> list[Change]:
    if not texts:
        return []
    found = between(texts, first.loaded.encode(texts), second.loaded.encode(texts))
    return [Change(each.text, each.ids, each.other_ids) for each in found]


def _is_for_its_first_space(change: Change, first: Side, second: Side) -> bool:
    """Return whether the text in `change` differs only because the GGUF adds a space before its leading space.

    SentencePiece, and so llama.cpp, puts a space before every text; Metaspace does not if the text starts with one.
    """
    gguf, ids = (first, change.b) if first.model.tokenizer.format == "gguf" else (second, change.a)
    return change.name.startswith(" ") and gguf.loaded.encode([change.name[1:]]) == [ids]


def _lost_stops(a: Side, b: Side) -> list[int]:
    """Return the ids at which model `a` stops generating and model `b` does not."""
    first, second = a.stop_ids(), b.stop_ids()
    if first and second is None and len(b.stops()) > 1 and b.stops()[-1].ids:
        second = b.stops()[-1].ids  # with no config left, an engine stops at the tokenizer's EOS
    if first is None or second is None:  # no file says where `generate()` stops, but b may have no EOS at all
        old, new = (roles_of(side.model).get("eos") for side in (a, b))
        return [old["id"]] if old and new and old["id"] is not None and new["id"] is None else []
    return [token_id for token_id in first if token_id not in second]


def _gained_stops(a: Side, b: Side) -> list[Witness]:
    """Return a witness if `b` stops at all the ids of `a` and more. In a conversion, llama.cpp adds some by design."""
    first = a.stop_ids()
    second = b.stop_ids()
    if first and second and {*first} < {*second} and not is_conversion(a.model, b.model):
        return [Witness("stops", "stop ids", sorted(first), sorted(second))]
    return []


def _with_added_tokens(a: Model, b: Model, prompt: str) -> list[str]:
    """Return test texts that contain added tokens: the chat `prompt`, and a few of the form "one <token> two"."""
    source, _ = source_and_conversion(a, b)
    words = [token.token for token in source.tokenizer.added_tokens if not token.special and token.token.strip()]
    return [*filter(None, [prompt]), *(f"one {word} two" for word in words[:3])]


def _compare_prompts(a: Side, b: Side, found: Behaviour) -> str:
    """Record in `found` how the chat prompts of `a` and `b` differ, and return a prompt of `a` to use as a test text.

    The result is "" unless both models can render chats. A loader with its own template engine is given only the chats
    that a client would send.
    """
    templates = [default_template(side.model.model_files.templates) for side in (a, b)]
    has_own = a.has_own_chats or b.has_own_chats
    has_chats = [
        bool(template) or (side.has_own_chats and not side.is_asked)
        for template, side in zip(templates, (a, b), strict=True)
    ]
    if has_chats[0] != has_chats[1]:
        having, lacking = (a, b) if has_chats[0] else (b, a)
        shown = [getattr(conversation_of(having.model.model_files), "prompt", ""), NO_TEMPLATE]
        if records_templates(lacking.model):
            found.prompts.append(Change("a chat", *(shown if has_chats[0] else shown[::-1])))
        else:
            found.unknown = (
                f"only {having.model.name} has a chat template, and {lacking.model.name} has no place for one"
            )
    if not all(has_chats):
        return ""
    renderers = (partial(_prompts, a, b), partial(_prompts, b, a))
    changes = ChatChanges()
    if has_own:
        changes.compare(OPEN_CHATS, *renderers)
    is_jinja = all(templates) and not any(isinstance(side.chats, InOllama) and side.has_own_chats for side in (a, b))
    if is_jinja and not changes.prompts:  # a loader is given few chats, so the rest are rendered here
        rest = template_changes(a.model.model_files, b.model.model_files, None if has_own else renderers)
        changes = replace(rest, unknown=changes.unknown or rest.unknown)
    found.prompts += changes.prompts
    found.unknown = None if a.model.model_files.key == b.model.model_files.key else changes.unknown
    return renderers[0](list(OPEN_CHATS.values()))[0].text


def _prompts(side: Side, other: Side, chats: Sequence[Chat]) -> list[Rendering]:
    if not isinstance(loaded := side.chats, Loaded):
        return [failed("unrendered", f"{loaded.loader} may not load {side.model.name}")] * len(chats)
    is_real = side.chats.loader.is_real or other.chats.loader.is_real
    served_by = other.chats if isinstance(other.chats, Loaded) and not side.has_own_chats else None
    picked = [{TEMPLATE: "default", **chat} if not side.has_own_chats else chat for chat in chats]
    found = loaded.render(picked, datetime.now() if is_real else FIXED_DAY)
    return [each if each.fault else Rendering(prompt_text(loaded, each, served_by)) for each in found]


def _is_recordable(text: str, source: Tokenizer) -> bool:
    """Return whether a GGUF converted from the tokenizer `source` can be expected to encode `text` as `source` does.

    A GGUF has no key for most normalizers, or for the several ways to treat a leading space.
    """
    if not (source.scheme.byte_level or source.scheme.raw):
        is_plain = text in ORDINARY or (text == " ".join(text.split()) and text.isascii() and text.isprintable())
        return is_plain and METASPACE not in text
    return not source.pipeline.section("normalizer") or text.isascii() or _normalized(text, source) == text


def _normalized(text: str, source: Tokenizer) -> str:
    return unicodedata.normalize("NFKC" if source.pipeline.find("NFKC") else "NFC", text)


def _lost_markers(a: Model, b: Model) -> list[str]:
    """Return the added tokens that conversion to GGUF made ordinary, so that they are no longer matched whole.

    One of `a` and `b` is the GGUF, and the other is its source.
    """
    source, converted = source_and_conversion(a, b)
    cut_out = {token.id for token in converted.tokenizer.added_tokens}
    lost = [t for t in source.tokenizer.added_tokens if t.id not in cut_out and t.token.strip()]
    unused = {token.id for token in converted.tokenizer.layer if token.kind == "unused"}
    return [token.token for token in lost if token.id not in unused][:_SAMPLED]
