"""The ids, chat template and stop tokens that vocabdb uses for a model when neither `--for` nor `--with` is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vocabdb.chat.conversation import Conversation, conversation_by
from vocabdb.chat.templates import Stops, conversation_of, turn_ends
from vocabdb.encode.behaviour import behaviour_key, differences, stages_key
from vocabdb.encode.engines import Encoder
from vocabdb.encode.normalizers import in_force
from vocabdb.encode.traits import TextTraits, traits_of
from vocabdb.loaders import LIBRARIES
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import File
from vocabdb.loaders.llama_cpp.vocabulary import with_stand_in
from vocabdb.loaders.protocol import BosAndEos, Loaded, Loader, Outcome
from vocabdb.loaders.transformers.base import is_for_transformers
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb_data.probes import ORDINARY
from vocabdb_ingest import LayerToken, Model, Tokenizer


class DefaultLoader(Loader):
    """The loader used when the user names none.

    It gives the ids on which emulated transformers 4 and 5 agree, and elsewhere the ids of the vocabulary file.
    """

    name = "the files"

    def load(self, model: Model, outcome_in: Callable[[Loader], Outcome] | None = None) -> "DefaultLoaded":
        """Load `model`. `outcome_in` gives it as a release loads it, for a caller who has that at hand."""
        own = with_stand_in(model.tokenizer)
        if model.file is not None or not is_for_transformers(model.model_files):
            return DefaultLoaded(self, model, own)
        outcomes = (outcome_in(loader) if outcome_in else loader.load(model) for loader in PINNED)
        built = [outcome.tokenizer for outcome in outcomes if outcome.tokenizer]
        ends = [tokenizer.pipeline.bos_and_eos() for tokenizer in built]
        if len(built) < len(PINNED):
            return DefaultLoaded(self, model, own)
        distinct = {_key(tokenizer): Emulated(self, model, tokenizer) for tokenizer in reversed(built)}
        return DefaultLoaded(
            self, model, own, releases=[*distinct.values()][::-1], ends=ends[0] if ends[0] == ends[-1] else None
        )


def _key(tokenizer: Tokenizer) -> str:
    """Return a hash that is equal for tokenizers that are sure to encode and decode alike."""
    return behaviour_key(tokenizer) + stages_key(tokenizer, "decoder")


@dataclass(frozen=True, eq=False)
class DefaultLoaded(Emulated):
    """A model that encodes as transformers 4 and 5 do where they agree, and otherwise as its vocabulary file says.

    `built` is the file's tokenizer. `releases` has the model as each release loads it, with equal ones given once.
    """

    releases: Sequence[Emulated] = field(default=(), kw_only=True)
    ends: BosAndEos | None = field(default=None, kw_only=True)

    def warm_up(self) -> None:
        for release in self.releases:
            release.warm_up()
        if len(self.releases) != 1:
            super().warm_up()

    @property
    def ids_key(self) -> str | None:
        keys = {behaviour_key(release.built) for release in self.releases}
        if len(keys) == 1:
            return keys.pop()
        return " ".join([behaviour_key(self.built), *sorted(keys)])

    @property
    def is_by_excerpts(self) -> bool:
        return self.ids_key == behaviour_key(self.built) and super().is_by_excerpts

    def notes_on(self, text: str) -> list[str]:
        """Return a note for the user if transformers 4 and 5 give `text` different ids, and otherwise an empty list.

        The vocabulary file's ids are used then, and may match neither release.
        """
        if len({str(release.encode([text])) for release in self.releases if self.releases[1:]}) < 2:
            return []
        old, new = (loader.version for loader in PINNED)
        return [
            f"transformers {old} and {new} disagree with each other on this text, so these are the ids of "
            f"{self.model.model_files.primary.name}. `--for transformers=={new}` gives that release's."
        ]

    def encoder_for(self, texts: Sequence[str]) -> Encoder:
        """Return transformers' encoder if its releases agree on `texts[0]`, and otherwise the vocabulary file's."""
        encoders = [release.encoder_for(texts) for release in self.releases]
        is_agreed = len(encoders) == 1 or len({str(each.encode(texts[0])) for each in encoders}) == 1
        return encoders[0] if is_agreed else super().encoder_for(texts)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        found = [release.encode(texts) for release in self.releases]
        if found and found[0] == found[-1]:
            return found[0]
        own = super().encoder_for(texts).encode_each(texts)
        rows = zip(found[0], found[-1], own, strict=True) if found else zip(own, own, own, strict=True)
        return [first if first == last else ids for first, last, ids in rows]

    @property
    def decoding_tokenizer(self) -> Tokenizer:
        """The tokenizer to decode with: the one that the newest transformers builds, or else the vocabulary file's."""
        return self.releases[-1].built if self.releases else self.built

    @property
    def normalizing_tokenizer(self) -> Tokenizer:
        """The tokenizer whose normalizer counts: the file's, unless both releases put another in its place."""
        return in_force(self.built, [release.built for release in self.releases])

    @property
    def overruling(self) -> list[Tokenizer]:
        """The tokenizers that the releases build, unless one of those behaves as the file's does."""
        releases = [release.built for release in self.releases]
        return [] if behaviour_key(self.model.tokenizer) in map(behaviour_key, releases) else releases

    def traits(self) -> TextTraits:
        return traits_of([self.model.tokenizer, *self.overruling])

    def bos_and_eos(self) -> BosAndEos:
        return self.ends or super().bos_and_eos()

    def stops(self) -> list[Stops]:
        return default_stops(self.model)


def load_default(model: Model) -> DefaultLoaded:
    return DefaultLoader().load(model)


def default_stops(model: Model) -> list[Stops]:
    """Return the stop token ids under each library that the model's files are meant for.

    The format's native library comes first: llama.cpp for a GGUF, and otherwise transformers.
    """
    return [stops for library in LIBRARIES for stops in library.stops(model)]


def stop_ids_of(model: Model) -> list[int]:
    """Return the ids at which the model's own library stops, or the tokenizer's EOS where its files name none."""
    known = (stops.ids for stops in default_stops(model) if stops.ids)
    return sorted({token_id for token_id in next(known, []) if 0 <= token_id < 2**31})


def chat_loader(model: Model) -> Loader | None:
    """Return the loader that formats this model's chats in place of its Jinja template, or None if there is none.

    That is Ollama, for a model of its store or a GGUF with a Modelfile.
    """
    return next(filter(None, (library.chat_loader(model) for library in LIBRARIES)), None)


def default_tokenizer(model: Model) -> Tokenizer:
    return standing_for(load_default(model))


def standing_for(loaded: DefaultLoaded) -> Tokenizer:
    """Return a single tokenizer to stand for the model, for callers that cannot choose one text by text.

    It is transformers' if releases 4 and 5 behave alike, or agree on other ids for ordinary words than the vocabulary
    file gives. Otherwise it is the file's.
    """
    own = loaded.built
    releases = [release.built for release in loaded.releases]
    if not releases or len({behaviour_key(each) for each in releases}) == 1:
        return releases[0] if releases else own
    texts = sorted(ORDINARY)
    is_overruled = not own.settings.cannot_encode and differences(own, releases[-1], texts)
    return releases[-1] if is_overruled and not differences(releases[0], releases[-1], texts) else own


def own_conversation(loaded: Outcome | None) -> Conversation | None:
    """Return the sample chat as an emulated loader's own template renders it, such as Ollama's Go template.

    Return None if the loader is real or has no template of its own, or if the chat does not render.
    """
    has_own = isinstance(loaded, Loaded) and loaded.own_template and not loaded.loader.is_real
    found = conversation_by(loaded.render, {}) if has_own and isinstance(loaded, Loaded) else None
    return found if isinstance(found, Conversation) else None


def answer_ends(model: Model, loaded: Loaded | None = None) -> list[LayerToken]:
    """Return the tokens that end an assistant's turn in the model's chat template, such as `<|im_end|>`.

    A loader's own template, such as a Modelfile's, wins over the Jinja template.
    """
    loader = None if loaded else chat_loader(model)
    found = loader.load(model) if loader else loaded
    own = turn_ends(own_conversation(found), model.tokenizer)
    return own or turn_ends(conversation_of(model.model_files), model.tokenizer)


def references(loaded: Loaded) -> list[Loaded]:
    """Return the two tokenizers to check a loader's ids against: vocabdb's default, and the vocabulary file's."""
    return [load_default(loaded.model), File().load(loaded.model)]
