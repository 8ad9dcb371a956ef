"""An emulation of Ollama that predicts a model's ids, stop tokens and prompts from its files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from packaging.version import Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed, render
from vocabdb.chat.stops import Stops
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import alone
from vocabdb.loaders.llama_cpp.emulated import refusal_by_all
from vocabdb.loaders.llama_cpp.vocabulary import in_tested_build, stop_ids, with_pre
from vocabdb.loaders.ollama.create import Creation
from vocabdb.loaders.ollama.own_engine import OwnEngine
from vocabdb.loaders.ollama.settings import BARE, Settings, is_stored, modelfile_for, settings_of
from vocabdb.loaders.protocol import (
    BosAndEos,
    Loaded,
    Loader,
    Outcome,
    RefusalError,
    Refused,
    Unknown,
    UnknownError,
    unmeasured,
)
from vocabdb.output.display import quoted
from vocabdb.targets import Model
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_data.ollama import ollama
from vocabdb_ingest import MODELFILE, OLLAMA_STOP, ModelFiles, Tokenizer

OLLAMA = "Ollama"
_ASK = "http://127.0.0.1:11434"
_THINKING = re.compile(r"(?s)\A\s*<think>(?:.*?</think>\s*|.*)")


class EmulatedOllama(Loader):
    name = "ollama"
    version: Version

    def __init__(self, version: Version) -> None:
        self.version = version

    def load(self, model: Model) -> Outcome:
        if self.version != Version(ollama().version):
            return unmeasured(self, ollama().version, _ASK)
        try:
            return self._loaded(model)
        except RefusalError as refusal:
            return Refused(self, refusal.cause)
        except UnknownError as error:
            return Unknown(self, f"{error}; `--with {_ASK}` asks Ollama itself")

    def _loaded(self, model: Model) -> "InOllama":
        if model.model_files.tokenizer is None:
            raise UnknownError("there is no vocabulary to read")
        if own := alone(model, "gguf"):
            return InOllama(
                self, own, gguf=own.model_files, settings=settings_of(own.model_files, own.model_files.primary)
            ).checked()
        creation = Creation(model.model_files)
        gguf = creation.gguf()
        if gguf.tokenizer is None:
            raise UnknownError("the GGUF that it would write cannot be read")
        said = {
            "remarks": (*creation.remarks, "It runs the GGUF that `ollama create` makes of the folder."),
            "unexamined": tuple(creation.unexamined),
        }
        return InOllama(self, model, gguf=gguf, settings=settings_of(model.model_files, gguf.primary), **said).checked()  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{OLLAMA} {self.version}"


def pinned() -> EmulatedOllama:
    return EmulatedOllama(Version(ollama().version))


def chat_loader(model: Model) -> Loader | None:
    """Return the emulated Ollama if `model` is from Ollama's store or is a GGUF with a Modelfile, or else None."""
    files = model.model_files
    if files.tokenizer is None or files.tokenizer.format != "gguf":
        return None
    with suppress(RefusalError):
        if not is_stored(files) and modelfile_for(files) is None:
            return None
    return pinned()


def stops_of(model: Model) -> list[Stops]:
    """Return the ids at which Ollama stops generating, or an empty list if the model is not meant for Ollama.

    A GGUF with no Modelfile counts too if it has Ollama's list of stop ids, or if Ollama's own engine would run it.
    """
    files = model.model_files
    is_listed = any(claim.role == OLLAMA_STOP for claim in files.claims)
    if not (is_listed or files.primary.details.architecture in ollama().own_engine or chat_loader(model)):
        return []
    outcome = pinned().load(model)
    return outcome.stops() if isinstance(outcome, Loaded) else []


@dataclass(frozen=True, eq=False)
class InOllama(Loaded):
    """A model as vocabdb predicts that Ollama would load it.

    `gguf` is the file that Ollama runs: the model's own, or the one that `ollama create` makes of a folder.
    """

    gguf: ModelFiles = field(kw_only=True)
    settings: Settings = field(kw_only=True)
    adds_bos_to_chats = True

    @property
    def _file(self) -> Tokenizer:
        assert self.gguf.tokenizer
        return self.gguf.tokenizer

    @property
    def _architecture(self) -> str:
        return self.gguf.primary.details.architecture or ""

    @property
    def has_own_engine(self) -> bool:
        return self._architecture in ollama().own_engine

    def checked(self) -> "InOllama":
        """Return a copy of this model with remarks on how Ollama's engine treats its GGUF.

        Raise RefusalError if Ollama would not load the file, or UnknownError if that cannot be told.
        """
        file, pre = self.gguf.primary, self._file.settings.native["pre"]
        if file.details.unnoted:
            return replace(self, built=self._file, unexamined=(f"{file.details.unnoted}, so ingest it again",))
        if cause := refusal_by_all(file):
            if self.has_own_engine and cause.rule != "stub-file":
                raise UnknownError(f"{cause.text}, and Ollama's own engine may read it otherwise")
            raise RefusalError(cause.text, "unable to load model", cause.fix, cause.file, cause.rule)
        remarks, unexamined = list(self.remarks), list(self.unexamined)
        if self.has_own_engine and not self._own_tokenizer:
            unexamined.append(f"the ids of Ollama's own engine were not measured for {self._architecture}")
        elif self.has_own_engine:
            remarks.append(
                f"Its own engine runs {self._architecture}, with its own pattern, order of merges and default BOS."
            )
        elif self._is_pre_unknown:
            remarks.append(f"It does not know the pre-tokenizer {quoted(pre)}, and takes it for 'default'.")
        return replace(self, built=self._file, remarks=tuple(remarks), unexamined=tuple(unexamined))

    @property
    def _own_tokenizer(self) -> Any:
        facts = ollama().tokenizers.get(self._architecture)
        return facts if facts and facts.model == self._file.settings.native["model"] else None

    @property
    def _is_pre_unknown(self) -> bool:
        native, known = self._file.settings.native, llama_cpp()
        is_lacking = native["pre"] not in known.pre or native["pre"] in (*known.recent, *ollama().lacking_pre)
        return bool(native["model"] == "gpt2" and native["pre"] and is_lacking)

    @cached_property
    def _in_llama_cpp(self) -> Emulated:
        tokenizer = (
            with_pre(self._file, "default", self.gguf.primary.details.adds_bos) if self._is_pre_unknown else self._file
        )
        return Emulated(self.loader, self.model, in_tested_build(tokenizer))

    @cached_property
    def _in_own_engine(self) -> OwnEngine:
        if not self._own_tokenizer:
            raise CannotEncodeError(f"{self.unexamined[-1]}; `--with {_ASK}` runs the real one")
        return OwnEngine(self._file, self._own_tokenizer)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if self.gguf.primary.details.unnoted:
            raise CannotEncodeError(f"Ollama's engine is not known: {self.unexamined[-1]}")
        return [*map(self._in_own_engine.encode, texts)] if self.has_own_engine else self._in_llama_cpp.encode(texts)

    def _id_of(self, role: str) -> int:
        """Return the GGUF's id for a `role` such as "bos", or 0 if it states none, as Ollama's own engine does."""
        claim = self.gguf.role(role)
        return (claim and claim.claimed_by == self.gguf.primary.name and claim.id) or 0

    def bos_and_eos(self) -> BosAndEos:
        if not (self.has_own_engine and self._own_tokenizer):
            return self._in_llama_cpp.bos_and_eos()
        before = [] if self.gguf.primary.details.adds_bos is False else [self._id_of("bos")]
        return before, self._file.pipeline.bos_and_eos()[1]

    def prompt_ids(self, text: str) -> list[int]:
        """Encode a rendered chat as Ollama does, which adds the BOS even if the template has already written one.

        For an architecture on which Ollama's own engine was not measured, the ids are those that llama.cpp gives.
        """
        before, after = self.bos_and_eos()
        is_own = self.has_own_engine and self._own_tokenizer
        return before + (self if is_own else self._in_llama_cpp).encode([text])[0] + after

    def stops(self) -> list[Stops]:
        remedy, words = "Add `PARAMETER stop {token}` to the Modelfile.", self.settings.stop_words
        if self.gguf.primary.details.unnoted:
            return [Stops(OLLAMA, None, self.unexamined[-1])]
        if self.has_own_engine:
            ids = [self._id_of("eos"), *(c.id for c in self.gguf.claims if c.role == OLLAMA_STOP and c.id is not None)]
        else:
            ids = stop_ids(self.gguf, self._file, without=ollama().lacking_stops)
        # A stop word ends the answer as soon as its text has come out.
        ids += [token.id for token in self._file.layer if any(word and word in token.token for word in words or ())]
        ids += self._file.ids_of(words or ()).values()
        engine = "its own engine" if self.has_own_engine else "llama.cpp"
        subject = f"Ollama, which runs {self._architecture} in {engine},"
        doubt = f"Ollama may add the stop words of {self._picked}" if words is None else ""
        return [Stops(OLLAMA, sorted({*ids}), self.settings.file or self.gguf.primary.name, subject, remedy, doubt)]

    @property
    def _picked(self) -> str:
        return f"its built-in template {self.settings.built_in[0]}"

    @property
    def is_bare(self) -> bool:
        """Whether Ollama has no chat template for the model, and so sends the messages' texts with no formatting."""
        settings = self.settings
        return not settings.renderer and (settings.template or (settings.built_in == (None,) and BARE)) == BARE

    @property
    def own_template(self) -> str:
        if self.settings.template:
            return self.settings.file or MODELFILE
        return "Ollama's default" if self.is_bare else f"Ollama's built-in {self.settings.built_in[0]}"

    @property
    def guesses_template(self) -> bool:
        return not self.settings.template

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        settings, sent = self.settings, [self._as_sent(chat) for chat in chats]
        if settings.renderer:
            return [_unknown(f"Ollama renders its chats in code, with the renderer {settings.renderer}")] * len(chats)
        if settings.template or self.is_bare:
            return render(settings.template or BARE, sent, now, is_go=True)
        if settings.built_in[1:]:
            return [_unknown(f"with no TEMPLATE, Ollama may or may not pick {self._picked}; write a TEMPLATE")] * len(
                chats
            )
        texts = [settings.layout.text_of(chat) if settings.layout else None for chat in sent]
        return [
            _unknown(f"vocabdb does not know {self._picked} for such a chat") if text is None else Rendering(text)
            for text in texts
        ]

    def _as_sent(self, chat: Chat) -> Chat:
        """Return `chat` as Ollama hands it to the template: with the Modelfile's SYSTEM and MESSAGE entries first.

        A system message at the start of `chat` replaces SYSTEM. For Qwen 3, the `<think>` blocks of earlier answers are
        removed.
        """
        messages = [*self.settings.messages, *chat["messages"]]
        if self.settings.system and chat["messages"][0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self.settings.system})
        last = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=0)
        for n, message in enumerate(messages[:last] if self._architecture == "qwen3" else ()):
            if message["role"] == "assistant" and isinstance(message.get("content"), str):
                messages[n] = {**message, "content": _THINKING.sub("", message["content"])}
        return {**chat, "messages": messages}


def _unknown(reason: str) -> Rendering:
    return failed("unrendered", f"{reason}; `--with {_ASK}` runs the real one")
