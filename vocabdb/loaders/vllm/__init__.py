"""The loader that asks a running vLLM or SGLang server, through the /tokenize and /detokenize calls that both have.

Neither is emulated or started by vocabdb.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.loaders.file import File
from vocabdb.loaders.protocol import BosAndEos, Library, Loaded, Loader, bos_and_eos_from
from vocabdb.loaders.server import KeyWantedError, Served, Server
from vocabdb_ingest import Model

_PROGRAMS = {"vllm": "vLLM", "sglang": "SGLang"}
_OWN_KEYS = ("messages", "tools", "add_generation_prompt", "continue_final_message")


def serving(server: Server) -> Loader | None:
    try:
        cards = (server.call("/v1/models").body or {}).get("data")
    except KeyWantedError:
        return _behind_a_key(server)
    cards = [card for card in cards if isinstance(card, dict)] if isinstance(cards, list) else []
    if not cards or str(cards[0].get("owned_by")) not in _PROGRAMS:
        return None
    bases = [str(card.get("id")) for card in cards if not card.get("parent")]  # the others are adapters
    name = server.model_among([str(card.get("id")) for card in cards], *bases[:1])
    return TokenizeServer(server, _PROGRAMS[cards[0]["owned_by"]], name)


def _behind_a_key(server: Server) -> Loader | None:
    """Return the loader for a vLLM that was started with --api-key, which closes /v1/models but not /tokenize."""
    name = server.wanted or None  # without one, vLLM takes the model that it serves
    reply = server.call("/tokenize", {"model": name, "prompt": "a"})
    return TokenizeServer(server, "vLLM", name) if "tokens" in (reply.body or {}) else None


class TokenizeServer(Served):
    """The loader for a running vLLM or SGLang server. `model` is the server's name for the model to ask."""

    def __init__(self, server: Server, program: str, model: str | None) -> None:
        super().__init__(server, program)
        self.program, self.model = program, model

    def load(self, model: Model) -> Loaded:
        loaded = InTokenizeServer(self, model)
        tokenizer = model.model_files.tokenizer
        if self.program != "vLLM" or tokenizer is None or not _is_for_mistral_common(model):
            return loaded
        specials = [token for token in tokenizer.added_tokens if token.special]
        if not specials or specials[-1].id in loaded.encode([specials[-1].token])[0]:
            return loaded
        return replace(loaded, unmatched=tuple(token.token for token in specials))


def _is_for_mistral_common(model: Model) -> bool:
    """Return whether vLLM may tokenise `model` with mistral-common, which never matches special tokens in text."""
    files = model.model_files
    has_own_file = any(file.name == "tekken.json" or ".model.v" in file.name for file in files.files)
    return has_own_file or "tral" in (files.config.model_type or "")  # mistral, mixtral, pixtral and the like


@dataclass(frozen=True, eq=False)
class InTokenizeServer(Loaded):
    """A model that is encoded and decoded by a running vLLM or SGLang server."""

    loader: TokenizeServer

    @property
    def own_template(self) -> str | None:
        return str(self.loader)

    def _ids(self, text: str, special: bool) -> list[int]:
        request = {"model": self.loader.model, "prompt": text, "add_special_tokens": special}
        return self.loader.server.value_of("/tokenize", request, "tokens", list[int])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._ids(text, special=False) if text else [] for text in texts]

    def bos_and_eos(self) -> BosAndEos | None:
        return bos_and_eos_from(self._ids("a", special=False), self._ids("a", special=True))

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        if skips_special:
            return None
        request: dict[str, Any] = {"model": self.loader.model, "tokens": list(ids)}
        if self.loader.program == "vLLM":
            return self.loader.server.value_of("/detokenize", request, "prompt", str)
        return self.loader.server.value_of("/detokenize", request | {"skip_special_tokens": False}, "text", str)

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return [self._rendering(chat, now) for chat in chats]

    def _rendering(self, chat: Chat, now: datetime) -> Rendering:
        """Ask the vLLM or SGLang server to tokenize `chat`, and return its ids with the prompt's text.

        The server gives only ids. The text is vocabdb's rendering of the model's template if that encodes to the same
        ids, and otherwise the server's decoding of them.
        """
        request = {"model": self.loader.model} | {key: chat[key] for key in _OWN_KEYS if chat.get(key) is not None}
        request.setdefault("add_generation_prompt", False)
        if request["add_generation_prompt"]:  # the default, and SGLang refuses the field for some templates
            del request["add_generation_prompt"]
        others = {key: value for key, value in chat.items() if key not in _OWN_KEYS}
        reply = self.loader.server.call("/tokenize", request | ({"chat_template_kwargs": others} if others else {}))
        if reply.error and self.loader.program == "SGLang" and "'prompt'" in reply.error:
            return failed("unrendered", "this release of SGLang tokenizes no chats")
        if reply.error and self.loader.program == "SGLang" and "add_generation_prompt" in reply.error:
            return failed("unrendered", "SGLang renders this model's chats only with a generation prompt")
        if reply.error:
            return failed("forbidden", reply.error)
        ids = self.loader.server.value_in(reply, "tokens", list[int])
        files = File().load(self.model)
        (own,) = files.render([chat], now)
        is_own = not own.fault and self.encode([own.text]) == [ids]
        return Rendering(own.text if is_own else self.decode(ids) or "", ids=ids)


LIBRARY = Library("vLLM", serving=serving)
