"""Helpers that run a loader's program, with a limit on time, and word its failures for the user."""

import json
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from vocabdb.errors import LoaderError
from vocabdb.process.children import NoAnswerError, Process
from vocabdb.process.environment import for_loader

SECONDS = 120
_PYTHONS_OF_AN_ENVIRONMENT = ("bin/python", "Scripts/python", "python")  # the last is conda's, on Windows


def find_program(text: str) -> str | None:
    """Return the absolute path of the program that `text` names, as a path or on PATH, or None if there is none.

    A folder is taken for a virtual environment, and gives its Python. PATH is searched here, since on Windows
    `shutil.which` would look in the working folder first, which may be a model's.
    """
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        candidates = [os.path.join(path, python) for python in _PYTHONS_OF_AN_ENVIRONMENT]
    elif os.path.dirname(path):
        candidates = [path]
    else:
        candidates = [os.path.join(folder, path) for folder in os.get_exec_path() if folder]
    # Not resolved, since a virtual environment's Python is a link.
    paths = (os.path.abspath(candidate + suffix) for candidate in candidates for suffix in ("", ".exe"))
    return next(filter(shutil.which, paths), None)


def program_name(path: str) -> str:
    """Return the name of the program at `path`, which is the same on every system."""
    return os.path.basename(path).lower().removesuffix(".exe")


class LoaderProcess(Process):
    """A loader's running program. `name` is what the user called it, and `variables` add to its environment."""

    def __init__(
        self, command: Sequence[str], name: str, logs_answers: bool = False, variables: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        try:
            super().__init__(command, {**for_loader(), **(variables or {})}, logs_answers=logs_answers)
        except OSError as error:
            raise self.error(f"{error.strerror}; check that it runs by itself") from None

    def error(self, message: str) -> LoaderError:
        return LoaderError(f"--with {self.name}: {message}")

    def ask(self, request: bytes, is_last: bool = False, one_line: bool = True) -> bytes:
        """Send `request` as `exchange` does, and raise LoaderError if the answer does not come in time."""
        try:
            return self.exchange(request, SECONDS, is_last=is_last, one_line=one_line)
        except NoAnswerError as error:
            fault = "its answer has no end" if error.has_begun else f"no answer in {SECONDS} s"
            raise self.error(f"{fault}; check that it runs by itself") from None

    def crashed(self) -> LoaderError:
        code = self.exit_code()
        ending = "gave" if code is None else f"ended with {f'signal {-code}' if code < 0 else f'exit code {code}'} and"
        last_words = self.last_words()[:200]
        return self.error(
            f"it {ending} no answer{f' ({last_words})' if last_words else ''}; check that it is a Python "
            "with transformers, llama-tokenize, or a program that speaks the protocol of docs/loaders.md"
        )


@contextmanager
def running(command: Sequence[str], name: str, **options: Any) -> Iterator[LoaderProcess]:
    with closing(LoaderProcess(command, name, **options)) as process:
        yield process


class JsonLines:
    """A connection to a subprocess that answers each line of JSON with a line of JSON.

    The subprocess is started on the first request, and again after a crash.
    """

    def __init__(self, command: Sequence[str], name: str) -> None:
        self._command, self.name = command, name
        self._process: LoaderProcess | None = None
        self._opened: dict[str, Any] | None = None
        self._lock = threading.RLock()

    def ask(self, request: dict[str, Any], after: dict[str, Any] | None = None) -> dict[str, Any]:
        """Send a JSON `request` to the subprocess, and return its answer.

        `after` is the `load` request for the model concerned. It is sent again first, unless it was the latest `load`.
        """
        with self._lock:
            if after is not None and after is not self._opened:
                self.ask(after)
            self._process = self._process or LoaderProcess(self._command, self.name)
            self._opened = request if request["op"] == "load" else self._opened
            try:
                return self._answer(self._process, request)
            except BaseException:
                self.close()
                raise

    def _answer(self, process: LoaderProcess, request: dict[str, Any]) -> dict[str, Any]:
        line = process.ask(json.dumps(request).encode() + b"\n")
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(line), dict):
                return answer
        if line and request["op"] != "hello":
            raise process.error(
                f"it answers `{request['op']}` with {line[:80]!r}; print one JSON object a line, and logs on stderr"
            )
        raise process.crashed()

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.close()
            self._process = self._opened = None
