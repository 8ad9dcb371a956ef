"""A prediction of a GGUF's prompts, stop tokens and ids in Ollama, from the files alone.

With no release named, only what the Modelfile says is Ollama's, and the rest is as in llama.cpp. So it has been since
0.30. Earlier releases ran some architectures in an engine of their own, and picked a Go template where none was stated.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from packaging.version import Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed, render
from vocabdb.chat.templates import Stops
from vocabdb.encode.engines import Encoder
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import alone
from vocabdb.loaders.llama_cpp.emulated import refusal_by_all
from vocabdb.loaders.llama_cpp.vocabulary import in_tested_build, stop_ids, with_pre
from vocabdb.loaders.ollama.settings import Settings, is_stored, modelfile_for, settings_of
from vocabdb.loaders.protocol import Loaded, Loader, Outcome, RefusalError, Refused, Unknown, unmeasured
from vocabdb.text import quoted
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_data.ollama import ollama
from vocabdb_ingest import OLLAMA_STOP, Model

OLLAMA = "Ollama"
_URL = "http://127.0.0.1:11434"
_ASK = f"`--with {_URL}` asks Ollama itself"
_THINKING = re.compile(r"(?s)\A\s*<think>(?:.*?</think>\s*|.*)")
REMOVE_TEMPLATE = "Correct the Modelfile's TEMPLATE, or remove it: from 0.30, Ollama then uses the GGUF's own."


class EmulatedOllama(Loader):
    name = "ollama"

    def __init__(self, version: Version | None = None) -> None:
        self.version = version

    def load(self, model: Model) -> Outcome:
        if self.version not in (None, Version(ollama().version)):
            return unmeasured(self, ollama().version, _URL)
        gguf = alone(model, "gguf") if model.model_files.tokenizer else None
        if gguf is None:
            return Unknown(self, f"`ollama create` converts a folder in a way of its own; {_ASK}")
        try:
            settings = settings_of(gguf.model_files)
        except RefusalError as refusal:
            return Refused(self, refusal.cause)
        if self.version:
            return self._in_old_release(gguf, settings)
        return InOllama(self, gguf, in_tested_build(gguf.tokenizer), settings=settings)

    def _in_old_release(self, gguf: Model, settings: Settings) -> Outcome:
        file = gguf.model_files.primary
        if file.details.unnoted:
            return Unknown(self, f"{file.details.unnoted}, so ingest it again")
        tokenizer = gguf.tokenizer
        if file.details.architecture in ollama().own_engine:
            doubt = f"{self} runs {file.details.architecture} in an engine of its own, whose ids are not known; {_ASK}"
            return InOldOllama(self, gguf, in_tested_build(tokenizer), settings=settings, unexamined=(doubt,))
        if cause := refusal_by_all(file):
            return Refused(self, cause)
        remarks = []
        pre = tokenizer.settings.native["pre"]
        is_known = pre in llama_cpp().pre and pre not in (*llama_cpp().recent, *ollama().lacking_pre)
        if tokenizer.settings.native["model"] == "gpt2" and pre and not is_known:
            tokenizer = with_pre(tokenizer, "default", file.details.adds_bos)
            remarks.append(f"It does not know the pre-tokenizer {quoted(pre)}, and takes it for 'default'.")
        return InOldOllama(self, gguf, in_tested_build(tokenizer), settings=settings, remarks=tuple(remarks))

    def __str__(self) -> str:
        return f"{OLLAMA} {self.version}" if self.version else OLLAMA


def chat_loader(model: Model) -> Loader | None:
    """Return the emulated Ollama if `model` is from Ollama's store or is a GGUF with a Modelfile, or else None."""
    files = model.model_files
    if files.tokenizer is None or files.tokenizer.format != "gguf":
        return None
    with suppress(RefusalError):
        if not is_stored(files) and modelfile_for(files) is None:
            return None
    return EmulatedOllama()


def stops_of(model: Model) -> list[Stops]:
    """Return the ids at which Ollama stops generating, or an empty list if the model is not made for Ollama."""
    loader = chat_loader(model)
    outcome = loader.load(model) if loader else None
    return outcome.stops() if isinstance(outcome, Loaded) else []


@dataclass(frozen=True, eq=False)
class InOllama(Emulated):
    """A GGUF as llama.cpp loads it, under the template, messages and stop words of its Modelfile."""

    settings: Settings = field(kw_only=True)

    @property
    def own_template(self) -> str | None:
        return self.settings.file if self.settings.template or self.settings.renderer else None

    @property
    def adds_bos_to_chats(self) -> bool:  # type: ignore[override]
        return self.own_template is not None

    def prompt_ids(self, text: str) -> list[int]:
        """Encode a rendered chat. After a Go template, Ollama adds the BOS even if the template has written one."""
        in_llama_cpp = Emulated(self.loader, self.model, self.built)
        if not self.adds_bos_to_chats:
            return in_llama_cpp.prompt_ids(text)
        before, after = self.bos_and_eos()
        return before + in_llama_cpp.encode([text])[0] + after

    def stops(self) -> list[Stops]:
        return [self._stops(stop_ids(self.model.model_files, self.model.tokenizer))]

    def _stops(self, of_engine: list[int], doubt: str = "") -> Stops:
        """Add the Modelfile's stop words to the ids `of_engine`. A word ends the answer once its text has come out."""
        tokenizer = self.model.tokenizer
        words = self.settings.stop_words
        ids = {*of_engine, *tokenizer.ids_of(words).values()}
        ids |= {token.id for token in tokenizer.layer if any(word and word in token.token for word in words)}
        return Stops(
            OLLAMA,
            sorted(ids),
            source=self.settings.file or self.model.model_files.primary.name,
            subject=str(self.loader),
            remedy="Add `PARAMETER stop {token}` to the Modelfile.",
            doubt=doubt,
        )

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        if self.settings.renderer:
            reason = f"Ollama renders its chats in code, with the renderer {self.settings.renderer}"
            return [failed("unrendered", f"{reason}; {_ASK}")] * len(chats)
        sent = [self._as_sent(chat) for chat in chats]
        if self.settings.template:
            return render(self.settings.template, sent, now, is_go=True)
        return super().render(sent, now)

    def _as_sent(self, chat: Chat) -> Chat:
        """Return `chat` as Ollama hands it to the template: with the Modelfile's SYSTEM and MESSAGE entries first.

        A system message at the start of `chat` replaces SYSTEM. For Qwen 3, the `<think>` blocks of earlier answers are
        removed.
        """
        messages = [*self.settings.messages, *chat["messages"]]
        if self.settings.system and chat["messages"][0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self.settings.system})
        if self.model.model_files.primary.details.architecture == "qwen3":
            last = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=0)
            for n, message in enumerate(messages[:last]):
                if message["role"] == "assistant" and isinstance(message.get("content"), str):
                    messages[n] = {**message, "content": _THINKING.sub("", message["content"])}
        return {**chat, "messages": messages}


@dataclass(frozen=True, eq=False)
class InOldOllama(InOllama):
    """A GGUF in the measured release of Ollama. It is `unexamined` if that runs it in its own engine."""

    @property
    def own_template(self) -> str:
        return super().own_template or str(self.loader)

    @property
    def ids_key(self) -> str | None:
        return None if self.unexamined else super().ids_key

    @property
    def is_by_excerpts(self) -> bool:
        return not self.unexamined and super().is_by_excerpts

    def encoder_for(self, texts: Sequence[str]) -> Encoder:
        if self.unexamined:
            raise CannotEncodeError(self.unexamined[0])
        return super().encoder_for(texts)

    def stops(self) -> list[Stops]:
        files = self.model.model_files
        if self.unexamined:  # its own engine knows no token by name, and ignores the EOT id
            own = [claim for claim in files.claims if claim.claimed_by == files.primary.name]
            ids = [claim.id for claim in own if claim.role in ("eos", OLLAMA_STOP) and claim.id is not None]
        else:
            ids = stop_ids(files, self.model.tokenizer, without=ollama().lacking_stops)
        if files.templates and not self.settings.stop_words and not is_stored(files):
            return [self._stops(ids, f"with no PARAMETER stop, {self.loader} may add stop words of its own")]
        return [self._stops(ids)]

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        if self.settings.template or self.settings.renderer:
            return super().render(chats, now)
        return [failed("unrendered", f"with no TEMPLATE, {self.loader} picks one of its own; {_ASK}")] * len(chats)
