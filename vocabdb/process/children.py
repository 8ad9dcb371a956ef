"""The one module that starts child processes, on Linux, macOS and Windows.

A child gets the environment that its caller names, and nothing else. It has a process group of its own, so that Ctrl-C
reaches only the parent, and so that its own children end with it.
"""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from vocabdb.process.environment import for_own_python, for_worker

ANSWER_BYTES = 512 << 20
_PIPE_BYTES = 1 << 20  # requests are megabytes, and the default would take hundreds of turns for each
_LOG_BYTES = 1 << 16
_WATCH_SECONDS = 0.01
_BOOTSTRAP = "import sys; module, count, *rest = sys.argv[1:]; sys.path[:] = rest[: int(count)]; "
_BOOTSTRAP += "__import__(module, fromlist=['main']).main(*rest[int(count) :])"


class NoAnswerError(Exception):
    """The error for a child that did not finish its answer in time. `has_begun` says whether it printed anything."""

    def __init__(self, has_begun: bool) -> None:
        self.has_begun = has_begun


def own_python(module: str, *arguments: str) -> list[str]:
    """Return the command that calls `main(*arguments)` of one of our modules in a new Python with our import path."""
    paths = [os.path.abspath(path) for path in sys.path]
    return [_interpreter(), "-P", "-c", _BOOTSTRAP, module, str(len(paths)), *paths, *arguments]


def _interpreter() -> str:
    """Return the path of this Python. On Windows, that of a virtual environment only launches the real one."""
    if sys.platform == "win32":
        return getattr(sys, "_base_executable", sys.executable)
    return sys.executable


class Process:
    """A running child with a pipe for `requests` and one for `answers`. What it prints on stderr goes to its `log`.

    With `logs_answers`, its stdout goes to the log too. A child that `is_guarded` is ended when this process ends, by
    whatever cause; others are trusted to end when their pipe closes.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        is_guarded: bool = True,
        logs_answers: bool = False,
        folder: Path | None = None,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._guardian: subprocess.Popen[bytes] | None = None
        self._talking: threading.Thread | None = None
        stdout = self._log if logs_answers else subprocess.PIPE
        try:
            self._child = _start(command, environment, stdout=stdout, stderr=self._log, cwd=folder)
        except BaseException:
            self._log.close()
            raise
        self.pid = self._child.pid
        if is_guarded:
            self._guardian = _start_guardian(self.pid)
        assert self._child.stdin
        self.requests: IO[bytes] = self._child.stdin
        self.answers: IO[bytes] = self._child.stdout or self._log
        for pipe in filter(None, (self._child.stdin, self._child.stdout)):
            _widen(pipe.fileno())

    def exchange(
        self,
        request: bytes,
        seconds: float,
        *,
        is_last: bool = False,
        one_line: bool = True,
        watch: Callable[[], None] | None = None,
    ) -> bytes:
        """Send `request`, and return one line of the answer, or all of it without `one_line`.

        With `is_last`, the child's stdin is then closed. `watch` is called again and again during the wait, and may
        raise to end it. After any error, the process is good only for `close`.
        """
        answer = bytearray()
        deadline = time.monotonic() + seconds
        # Windows cannot wait on a pipe with a time limit, so a thread does the talking.
        self._talking = threading.Thread(target=self._talk, args=(request, answer, is_last, one_line), daemon=True)
        self._talking.start()
        while time.monotonic() < deadline:
            self._talking.join(_WATCH_SECONDS if watch else 0.1)
            if len(answer) > ANSWER_BYTES:
                break
            if not self._talking.is_alive():
                return bytes(answer)
            if watch:
                watch()
        raise NoAnswerError(has_begun=bool(answer))

    def _talk(self, request: bytes, answer: bytearray, is_last: bool, one_line: bool) -> None:
        with suppress(OSError):  # a child that has ended may still have printed something
            self.requests.write(request)
            self.requests.flush()
            if is_last:
                self.requests.close()
        with suppress(OSError):
            while len(answer) <= ANSWER_BYTES and (chunk := os.read(self.answers.fileno(), _PIPE_BYTES)):
                answer += chunk
                if one_line and chunk.endswith(b"\n"):
                    return

    def exit_code(self, seconds: float = 2) -> int | None:
        """Wait for the child to end, and return its exit code (negative for a signal), or None if it still runs."""
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds)
        return None

    def log(self) -> str:
        """Return the end of what the child has printed on stderr."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _LOG_BYTES))
        return self._log.read().decode(errors="replace").replace("\r\n", "\n")

    def last_words(self) -> str:
        return self.log().strip().rpartition("\n")[2]

    def kill(self) -> None:
        """End the child at once, with its own children, which would keep the pipes open."""
        if self._log.closed:  # its number may be another process's by now
            return
        if sys.platform == "win32":
            import psutil

            with suppress(psutil.Error):
                for descendant in psutil.Process(self.pid).children(recursive=True):
                    descendant.kill()
            self._child.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has ended
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        if self._guardian:
            with self._guardian:
                self._guardian.kill()
        self._child.wait()
        self._log.close()
        if self._talking:
            self._talking.join(1)
            if self._talking.is_alive():  # a descendant that left the group holds a pipe, and closing it would wait
                return
        for pipe in (self.requests, self.answers):
            with suppress(OSError):
                pipe.close()


def _start(command: Sequence[str], environment: Mapping[str, str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **options,
    )


def _start_guardian(pid: int) -> "subprocess.Popen[bytes]":
    script = str(Path(__file__).with_name("guardian.py"))
    command = [_interpreter(), "-I", "-S", script, str(pid), *map(os.path.abspath, sys.path)]
    return _start(command, for_own_python(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _widen(pipe: int) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):  # past the user's quota, it keeps its size
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def can_fork() -> bool:
    """Return whether this is Linux with only one thread. In a fork, the locks of any other thread would stay held."""
    return sys.platform == "linux" and len([*Path("/proc/self/task").glob("*")]) == 1


class Forked:
    """A copy of this process, which has nothing left to import, and runs `serve(requests, answers)`."""

    def __init__(self, serve: Callable[[IO[bytes], IO[bytes]], None]) -> None:
        requests_out, requests_in = os.pipe()
        answers_out, answers_in = os.pipe()
        _widen(requests_out)
        _widen(answers_out)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of Arrow's allocator thread
            pid = os.fork()
        if not pid:
            _serve_in_copy(serve, requests_out, answers_in)
        os.close(requests_out)
        os.close(answers_in)
        self._pid: int | None = pid
        self.requests: IO[bytes] = os.fdopen(requests_in, "wb")
        self.answers: IO[bytes] = os.fdopen(answers_out, "rb")

    def kill(self) -> None:
        if pid := self._pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        pid = self._pid
        self._pid = None  # another process may get the number next
        with suppress(OSError), self.answers, self.requests:
            if pid:
                os.waitpid(pid, 0)


def _serve_in_copy(serve: Callable[[IO[bytes], IO[bytes]], None], requests: int, answers: int) -> NoReturn:
    """Run `serve` in a forked child, cut off from the parent's files, keys and terminal, and exit with no clean-up."""
    try:
        gc.freeze()
        os.setsid()
        kept = for_worker()
        os.environ.clear()
        os.environ.update(kept)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {requests, answers, nowhere}:
            os.dup2(nowhere, descriptor)  # not closed, or a file object of the caller's could reach a new file
        serve(os.fdopen(requests, "rb"), os.fdopen(answers, "wb"))
    finally:
        os._exit(0)
