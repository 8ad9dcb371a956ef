"""The loader for any program that answers vocabdb's JSON requests on stdin and stdout, as docs/loaders.md describes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from packaging.version import InvalidVersion, Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.chat.templates import Stops
from vocabdb.errors import CannotEncodeError, LoaderError
from vocabdb.loaders.process import JsonLines, running
from vocabdb.loaders.protocol import BosAndEos, Loaded, Loader, Outcome, Refused, Unknown, bos_and_eos_from, folder_of
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Model

Value = TypeVar("Value")
PROTOCOL = 1
_HELLO = {"op": "hello", "protocol": PROTOCOL}


def speaking_program(path: str) -> "Program | None":
    """Return a loader for the program at `path` if it answers the loader protocol's `hello`, and otherwise None.

    Its stdin is closed after the `hello`, so that a program that does not speak the protocol exits too.
    """
    with running([path], path) as process:
        printed = process.ask(json.dumps(_HELLO).encode() + b"\n", is_last=True)
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        if json.loads(printed.partition(b"\n")[0])["name"]:
            return Program(JsonLines([path], path))
    return None


class Program(Loader):
    """A loader that is an external program speaking vocabdb's JSON protocol, such as the user's own tokenizer.

    Its `name` starts with "program", so that it is never taken for a library that vocabdb knows.
    """

    is_real = needs_files = True

    def __init__(self, lines: JsonLines) -> None:
        self.lines = lines
        self.name = f"program {lines.name}"
        hello = self.ask(_HELLO)
        self.label = " ".join(str(hello.get(key) or "")[:80] for key in ("name", "version")).strip()
        with suppress(InvalidVersion):
            self.version = Version(str(hello.get("version")))

    def ask(self, request: dict[str, Any], after: dict[str, Any] | None = None) -> dict[str, Any]:
        answer = self.lines.ask(request, after)
        if request is _HELLO and (answer.get("missing") or answer.get("error")):
            self.close()
            words = one_line(answer.get("missing") or answer["error"])
            raise LoaderError(f"--with {self.lines.name}: {words}; install it there, or name another Python")
        return answer

    def value_in(self, answer: dict[str, Any], key: str, kind: type[Value]) -> Value | None:
        try:
            return None if answer.get(key) is None else msgspec.convert(answer[key], kind)
        except msgspec.ValidationError as error:
            raise LoaderError(
                f"--with {self.lines.name}: its `{key}` is misshapen ({error}); correct the program"
            ) from None

    def load(self, model: Model) -> Outcome:
        request = self.load_request(model)
        answer = self.ask(request)
        if failure := self.failure(request, answer):
            return failure
        loaded = InProgram(self, model, request=request, warnings=self.warnings(answer))
        try:
            loaded.encode([PROBES["plain"]])
        except CannotEncodeError as error:
            return Refused(self, error=str(error))
        return loaded

    def load_request(self, model: Model) -> dict[str, Any]:
        file = model.model_files.primary.name if model.model_files.tokenizer else None
        return {"op": "load", "folder": str(folder_of(model)), "file": file}

    def failure(self, request: dict[str, Any], answer: dict[str, Any]) -> Refused | Unknown | None:
        if answer.get("missing"):
            return Unknown(self, f"{self} lacks a package for this model: {one_line(answer['missing'])}")
        if answer.get("error"):
            return Refused(self, error=one_line(str(answer["error"]).replace(request["folder"], ".")))
        return Unknown(self, f"{self} declines it: {one_line(answer['unknown'])}") if answer.get("unknown") else None

    def warnings(self, answer: dict[str, Any]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(one_line, self.value_in(answer, "warnings", list[str]) or ())))[:10]

    def close(self) -> None:
        self.lines.close()

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True, eq=False)
class InProgram(Loaded):
    """A model that an external loader program has opened. `request` is the JSON `load` request that opened it."""

    loader: Program
    request: dict[str, Any] = field(kw_only=True)

    def ask(self, op: str, **fields: Any) -> dict[str, Any]:
        return self.loader.ask({"op": op, **fields}, self.request)

    @property
    def own_template(self) -> str | None:
        return str(self.loader)

    def encode(self, texts: Sequence[str], special: bool = False) -> list[list[int]]:
        answer = self.ask("encode", texts=list(texts), special=special)
        if answer.get("error"):
            raise CannotEncodeError(f"it loads, and fails to encode: {one_line(answer['error'])}")
        ids = self.loader.value_in(answer, "ids", list[list[int]])
        if ids is None or len(ids) != len(texts):
            raise LoaderError(
                f"--with {self.loader.lines.name}: `encode` must give `ids`, a list for each text; correct the program"
            )
        return ids

    def bos_and_eos(self) -> BosAndEos | None:
        return self._bos_and_eos

    @cached_property
    def _bos_and_eos(self) -> BosAndEos | None:
        return bos_and_eos_from(self.encode(["a"])[0], self.encode(["a"], special=True)[0])

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        if skips_special:
            return None
        return self.loader.value_in(self.ask("decode", ids=list(ids)), "text", str)

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return [self._rendering(self.ask("render", chat=dict(chat))) for chat in chats]

    def _rendering(self, answer: dict[str, Any]) -> Rendering:
        if answer.get("error"):
            return failed("forbidden", one_line(answer["error"]))
        text = self.loader.value_in(answer, "text", str)
        if text is None:
            return failed("unrendered", f"{self.loader} renders no chats")
        ids, masked = (self.loader.value_in(answer, key, list[int]) for key in ("ids", "masked"))
        return Rendering(text, ids=ids, masked=masked)

    def stops(self) -> list[Stops]:
        ids = self.loader.value_in(self.ask("stops"), "ids", list[int])
        return [] if ids is None else [Stops(str(self.loader), ids, "its own answer", str(self.loader))]


def one_line(words: object) -> str:
    """Return a loader's error or warning as one line of at most 400 characters."""
    return " ".join(str(words).encode(errors="replace").decode().split())[:400]
