"""Loaders: the programs that read a model's tokenizer files, such as transformers, llama.cpp and Ollama.

This module lists the supported libraries, and turns a value of `--for` (an emulated release) or `--with` (a real
program or server) into a `Loader`.
"""

import os
import re
import threading
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from vocabdb.errors import LoaderError, UsageError
from vocabdb.loaders import llama_cpp, ollama, tokenizers, transformers, vllm
from vocabdb.loaders.process import find_program, program_name
from vocabdb.loaders.program import speaking_program
from vocabdb.loaders.protocol import Library, Loader, Setup
from vocabdb.loaders.server import Server
from vocabdb.text import listed

Named = str | os.PathLike[str]
# transformers comes last, since it takes for a Python any program that no other library knows.
LIBRARIES: tuple[Library, ...] = (
    llama_cpp.LIBRARY,
    ollama.LIBRARY,
    vllm.LIBRARY,
    tokenizers.LIBRARY,
    transformers.LIBRARY,
)
_KNOWN_PROGRAM = re.compile(r"(python|pypy)[\d.]*|llama-(tokenize|server)|ollama")


def emulated(text: str) -> Loader:
    """Return vocabdb's emulation of the release that a `--for` value names, such as `transformers==4.57.6`."""
    name, _, version = text.partition("==")
    for library in LIBRARIES:
        if library.emulated and library.name == name.strip().lower():
            try:
                return library.emulated(Version(version.strip().removeprefix("b")))
            except InvalidVersion:
                break
    examples = [library.example for library in LIBRARIES if library.emulated]
    raise UsageError(f"cannot read {text!r}; write a release such as {listed(examples, len(examples))}")


def as_emulated(loader: Loader) -> Loader:
    """Return vocabdb's emulation of the same library and version as a real `loader`, or else `loader` itself."""
    library = next((each for each in LIBRARIES if each.name == loader.name), None)
    return (
        library.emulated(loader.version)
        if loader.is_real and loader.version and library and library.emulated
        else loader
    )


def real(text: str, setup: Setup) -> Loader:
    """Return the real loader that a `--with` value names: a release to install, a program's path or a server's URL."""
    if re.match(r"(?i)https?://", text):
        return _serving(Server(text))
    program = None if text in (library.name for library in LIBRARIES) else find_program(text)
    if program and not _KNOWN_PROGRAM.fullmatch(program_name(program)) and (own := speaking_program(program)):
        return own
    if found := next(filter(None, (library.installed(text, setup) for library in LIBRARIES)), None):
        return found
    raise LoaderError(
        f"--with {text}: that is no program that can be run; give transformers==VERSION, tokenizers==VERSION, "
        "a server's URL, or the path of a Python, of llama-tokenize or of an executable loader of your own"
    )


def _serving(server: Server) -> Loader:
    if found := next(filter(None, (library.serving(server) for library in LIBRARIES)), None):
        return found
    raise server.error("it answers, but not as llama-server, Ollama, vLLM or SGLang does; check the address")


class NamedLoaders:
    """The loaders that the user asks for with `--for` and `--with`.

    A real loader's program is started once, and kept running until `close`.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._running: dict[tuple[str, float], Loader] = {}
        self._lock = threading.Lock()

    def named(self, libraries: Sequence[str] = (), loaders: Sequence[str | os.PathLike[str]] = ()) -> list[Loader]:
        """Return one loader for each distinct value of `--for` (in `libraries`) and of `--with` (in `loaders`)."""
        found = [emulated(text) for text in libraries]
        return [
            *{each.requirement: each for each in found}.values(),
            *(self._real(os.fspath(t)) for t in dict.fromkeys(loaders)),
        ]

    def in_order(self, libraries: str | Sequence[str] | None, loaders: Named | Sequence[Named] | None) -> list[Loader]:
        """Return a loader for each value of `--for` and then of `--with`. Each argument is one value or several."""
        releases = [libraries] if isinstance(libraries, str) else libraries or ()
        programs = [loaders] if isinstance(loaders, str | os.PathLike) else loaders or ()
        return [*map(emulated, releases), *(self._real(os.fspath(text)) for text in programs)]

    def old_and_new(self, libraries: Sequence[str], loaders: Sequence[Named]) -> list[Loader]:
        if len(libraries) + len(loaders) != 2:
            raise UsageError("give two models, A and B, or else two loaders, as in --for OLD --for NEW")
        return self.in_order(libraries, loaders)

    def one(self, library: str | None, loader: str | os.PathLike[str] | None) -> Loader | None:
        if library is not None and loader is not None:
            raise UsageError("a real loader is its own release; give either --for or --with")
        return next(iter(self.named([] if library is None else [library], [] if loader is None else [loader])), None)

    def _real(self, text: str) -> Loader:
        """Return the real loader that the `--with` value `text` names, reusing its process if that is running.

        A program that has been edited since is started afresh, and a server is asked anew what it serves.
        """
        key = (text, os.path.getmtime(text) if os.path.isfile(text) else 0.0)
        with self._lock:
            found = self._running.get(key) or real(text, self._setup)
            self._running |= {key: found} if found.needs_files else {}
            return found

    def close(self) -> None:
        with self._lock:
            while self._running:
                self._running.popitem()[1].close()
