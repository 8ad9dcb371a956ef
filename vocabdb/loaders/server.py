"""The HTTP client for a server named with `--with URL`. It sends no credential, and follows no proxy or redirect."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec

from vocabdb.errors import LoaderError
from vocabdb.loaders import process
from vocabdb.loaders.program import one_line
from vocabdb.loaders.protocol import Loader
from vocabdb.text import listed

Value = TypeVar("Value")
_ANSWER_BYTES = 64 << 20
_CONNECT_SECONDS = 10


class KeyWantedError(LoaderError):
    """A server refuses a call that has no API key."""


@dataclass(frozen=True)
class Reply:
    """An HTTP reply from an inference server. `body` is None unless the server sent a JSON object."""

    status: int
    body: dict[str, Any] | None

    @property
    def error(self) -> str | None:
        if self.status == 200 and self.body is not None:
            return None
        error = (self.body or {}).get("error") or self.body or {}
        words = error.get("message") or error.get("detail") if isinstance(error, dict) else error
        return one_line(words or f"status {self.status}")


class Server:
    """An HTTP client for the inference server at `url`, in which a final `#NAME` picks one of the server's models.

    `socket` and `key` are the Unix socket and the API key of a server that vocabdb started itself.
    """

    def __init__(self, url: str, socket: str | None = None, key: str | None = None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise LoaderError(f"--with: the URL cannot be read ({error}); write http://HOST:PORT") from None
        host = parts.netloc.rpartition("@")[2]
        self.url = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/v1')}"
        self.wanted = unquote(parts.fragment)
        self._socket = socket
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        if host != parts.netloc or parts.query:
            raise self.error("vocabdb sends no password and no query; name the server itself, as http://HOST:PORT")

    def error(self, message: str) -> LoaderError:
        return LoaderError(f"--with {self.url}: {message}")

    @cached_property
    def _client(self) -> Any:
        import httpx2

        transport = httpx2.HTTPTransport(uds=self._socket, limits=httpx2.Limits(max_keepalive_connections=0))
        timeout = httpx2.Timeout(process.SECONDS, connect=_CONNECT_SECONDS)
        return httpx2.Client(transport=transport, trust_env=False, headers=self._headers, timeout=timeout)

    def call(self, path: str, request: dict[str, Any] | None = None) -> Reply:
        """Send a GET to `path`, or a POST if there is a JSON `request`, and return the reply."""
        import httpx2

        content = bytearray()
        deadline = time.monotonic() + process.SECONDS
        try:
            with self._client.stream("GET" if request is None else "POST", self.url + path, json=request) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _ANSWER_BYTES or time.monotonic() > deadline:
                        raise self.error(f"its answer to {path} has no end; check the address")
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise self.error(
                f"no answer ({one_line(error) or type(error).__name__}); check that the server runs there"
            ) from None
        if response.status_code in (401, 403):
            step = "name an address of the server that needs no key"
            raise KeyWantedError(f"--with {self.url}: it wants a key, and vocabdb sends none; {step}")
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(content), dict):
                return Reply(response.status_code, body)
        return Reply(response.status_code, None)

    def value_of(self, path: str, request: dict[str, Any] | None, key: str, kind: type[Value]) -> Value:
        """Call `path` and return the field `key` of the JSON reply as a `kind`. Raise LoaderError on an error reply."""
        reply = self.call(path, request)
        if reply.error:
            raise self.error(f"it answers {path} with an error ({reply.error}); see the server's log")
        return self.value_in(reply, key, kind)

    def value_in(self, reply: Reply, key: str, kind: type[Value]) -> Value:
        try:
            return msgspec.convert((reply.body or {}).get(key), kind)
        except msgspec.ValidationError as error:
            raise self.error(f"the `{key}` of its answer is misshapen ({error}); check the address") from None

    def model_among(self, names: Sequence[str], *likely: str) -> str:
        """Pick one of the server's model `names`: the URL's `#NAME`, else the first of `likely`, else the only one."""
        wanted = (
            [self.wanted, f"{self.wanted}:latest"] if self.wanted else [*likely, *(names if len(names) == 1 else ())]
        )
        if found := next((name for name in wanted if name in names), None):
            return found
        raise self.error(f"it serves {listed(names, 6) or 'no model'}; name one, as {self.url}#NAME")


class Served(Loader):
    """The base class of loaders that are running servers, such as llama-server, Ollama or vLLM.

    A server has its own copy of the model, whose behaviour is compared with the files.
    """

    is_real = True

    def __init__(self, server: Server, program: str) -> None:
        self.server = server
        self.name = f"{program} at {server.url}"
