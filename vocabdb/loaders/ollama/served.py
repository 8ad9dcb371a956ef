"""The loader that asks a running Ollama over HTTP.

Ollama has no call that only tokenizes, so the ids come from a generation request that is stopped at once.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.errors import CannotEncodeError, LoaderError
from vocabdb.loaders.protocol import BosAndEos, Loaded, Loader, Outcome, Refused, Setup
from vocabdb.loaders.server import Reply, Served, Server
from vocabdb_ingest import Model

_RENDERS_ONLY = Version("0.12")  # earlier releases ignore `_debug_render_only`, and generate a whole answer
_NO_ANSWER = {"num_predict": 2, "stop": [""]}  # with 1, its own engine ends before it looks for a stop word


def installed(text: str, _: Setup) -> None:
    if Path(text).name == "ollama":
        raise LoaderError(f"--with {text}: Ollama is asked as a server; give its URL, such as http://127.0.0.1:11434")


def serving(server: Server) -> Loader | None:
    """Return a loader for `server` if it is Ollama, going by `/api/version`, and otherwise None.

    llama-server imitates some of Ollama's calls, but not this one.
    """
    try:
        version = Version(str((server.call("/api/version").body or {}).get("version")))
    except InvalidVersion:
        return None
    return OllamaServer(server, version)


class OllamaServer(Served):
    def __init__(self, server: Server, release: Version) -> None:
        super().__init__(server, f"Ollama {release}")
        self.release = release

    def load(self, model: Model) -> Outcome:
        """Find the Ollama server's model that corresponds to `model`, and check that it can encode.

        Ollama's cloud models are never picked, since the texts would leave the server.
        """
        cards = self.server.value_of("/api/tags", None, "models", list[dict[str, Any]])
        names = [str(card.get("name")) for card in cards if not card.get("remote_host")]
        likely = (model.name, f"{model.name}:latest", f"{Path(model.name).name}:latest")
        loaded = InOllamaServer(self, model, name=self.server.model_among(names, *likely))
        try:
            loaded.bos_and_eos()
        except CannotEncodeError as error:
            return Refused(self, error=str(error))
        return loaded


@dataclass(frozen=True, eq=False)
class InOllamaServer(Loaded):
    """A model that is encoded and rendered by a running Ollama server, which knows it as `name`."""

    loader: OllamaServer
    name: str = field(kw_only=True)

    is_slow = True
    adds_bos_to_chats = True

    @property
    def own_template(self) -> str | None:
        return str(self.loader)

    def _call(self, path: str, **request: Any) -> Reply:
        return self.loader.server.call(f"/api/{path}", {"model": self.name, "stream": False} | request)

    def _generated(self, text: str) -> Reply:
        """Send `text` to `/api/generate` as the whole prompt, and return the reply, whose `context` has its ids.

        `context` would hold the answer's ids too, so the answer is stopped before it starts.
        """
        template = "{{ range .Messages }}{{ end }}{{ " + _go_string(text) + " }}"
        reply = self._call("generate", prompt="-", template=template, options=_NO_ANSWER)
        if reply.error or any((reply.body or {}).get(key) for key in ("response", "thinking")):
            raise CannotEncodeError(reply.error or "its ids cannot be told apart from those of its answer")
        return reply

    def _ids_in(self, reply: Reply) -> list[int]:
        return self.loader.server.value_in(reply, "context", list[int]) if "context" in (reply.body or {}) else []

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._ids_in(self._generated(text)) if text else [] for text in texts]

    @cached_property
    def _bos_and_eos(self) -> BosAndEos | None:
        """The ids that the Ollama server puts before and after a prompt, or None if they cannot be told.

        `prompt_eval_count` shows how many tokens are added, and the model's GGUF keys say which.
        """
        server = self.loader.server
        reply = self._generated("a")
        added = server.value_in(reply, "prompt_eval_count", int) - len(self._ids_in(reply))
        keys = server.value_in(self._call("show"), "model_info", dict[str, Any]) if added else {}
        bos, eos = (keys.get(f"tokenizer.ggml.{role}_token_id") for role in ("bos", "eos"))
        after = [eos] if keys.get("tokenizer.ggml.add_eos_token") and type(eos) is int else []
        if added == len(after):
            return [], after
        return ([bos], after) if added == len(after) + 1 and type(bos) is int else None

    def bos_and_eos(self) -> BosAndEos | None:
        return self._bos_and_eos

    def prompt_ids(self, text: str) -> list[int]:
        before, after = self._bos_and_eos or ([], [])
        return before + self.encode([text])[0] + after

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        if self.loader.release < _RENDERS_ONLY:
            return [failed("unrendered", f"Ollama shows its prompt only from {_RENDERS_ONLY}")] * len(chats)
        return [self._rendering(chat) for chat in chats]

    def _rendering(self, chat: Chat) -> Rendering:
        request = {key: chat[key] for key in ("messages", "tools", "think") if chat.get(key) is not None}
        reply = self._call("chat", **request, _debug_render_only=True, options=_NO_ANSWER)
        if reply.error:
            return failed("forbidden", reply.error)
        return Rendering(
            str(self.loader.server.value_in(reply, "_debug_info", dict[str, Any]).get("rendered_template", ""))
        )


def _go_string(text: str) -> str:
    escaped = (json.dumps(c)[1:-1] if ord(c) < 0x10000 else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'
