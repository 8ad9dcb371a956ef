"""The loader that asks a running llama-server over HTTP. The server renders chats with llama.cpp's own Jinja engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.loaders.protocol import BosAndEos, Loaded, Loader, bos_and_eos_from
from vocabdb.loaders.server import Served, Server
from vocabdb_ingest import Model

_OWN_KEYS = ("messages", "tools", "add_generation_prompt", "continue_final_message")


def serving(server: Server) -> Loader | None:
    reply = server.call("/props")
    if reply.status == 503 and "Loading model" in (reply.error or ""):
        raise server.error("llama-server is still loading its model; try again when it is ready")
    if "default_generation_settings" not in (reply.body or {}):
        return None
    if (reply.body or {}).get("role") != "router":
        return LlamaServer(server, {})
    cards = server.value_of("/v1/models", None, "data", list[dict[str, Any]])
    return LlamaServer(server, {"model": server.model_among([str(card.get("id")) for card in cards])})


class LlamaServer(Served):
    """A client for a running llama-server. `routing` goes into each request, to pick one of a router's models."""

    def __init__(self, server: Server, routing: dict[str, str]) -> None:
        super().__init__(server, "llama-server")
        self._routing = routing

    def load(self, model: Model) -> Loaded:
        return InLlamaServer(self, model)

    def ids(self, text: str, special: bool) -> list[int]:
        request = self._routing | {"content": text, "add_special": special, "parse_special": True}
        return self.server.value_of("/tokenize", request, "tokens", list[int])

    def text(self, ids: Sequence[int]) -> str:
        return self.server.value_of("/detokenize", self._routing | {"tokens": list(ids)}, "content", str)

    def rendering(self, chat: Chat) -> Rendering:
        """Ask llama-server to apply its chat template to `chat`, and return the prompt's text and ids.

        The server takes the template's BOS off the text, and adds its own to the ids.
        """
        request = self._routing | {key: chat[key] for key in _OWN_KEYS if chat.get(key) is not None}
        others = {key: value for key, value in chat.items() if key not in _OWN_KEYS}
        reply = self.server.call("/apply-template", request | {"chat_template_kwargs": others})
        if reply.error:
            return failed("forbidden", reply.error)
        text = self.server.value_in(reply, "prompt", str)
        return Rendering(text, ids=self.ids(text, special=True))


@dataclass(frozen=True, eq=False)
class InLlamaServer(Loaded):
    loader: LlamaServer
    adds_bos_to_chats = True

    @property
    def own_template(self) -> str | None:
        return str(self.loader)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.loader.ids(text, special=False) for text in texts]

    def bos_and_eos(self) -> BosAndEos | None:
        return bos_and_eos_from(self.loader.ids("a", special=False), self.loader.ids("a", special=True))

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        if skips_special:
            return None
        return self.loader.text(ids)

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return [self.loader.rendering(chat) for chat in chats]
