"""The pool of subprocesses in which chat templates run, kept because a start takes longer than most requests."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

WAIT_SECONDS = 60.0  # on the clock, which says nothing of the template; the sandbox bounds its processor time
_idle: list["_Sandbox"] = []


class EndedError(Exception):
    """The error for a sandbox process that exited without answering. Its exit `code` is negative for a signal."""

    def __init__(self, code: int, last_words: str) -> None:
        self.code, self.last_words = code, last_words


class _Sandbox:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("sandbox.py"))],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )

    def exchange(self, request: str) -> bytes:
        assert self.process.stdin and self.process.stdout
        timer = threading.Timer(WAIT_SECONDS, self.process.kill)
        timer.start()
        try:
            with suppress(OSError):
                self.process.stdin.write(request.encode() + b"\n")
                self.process.stdin.flush()
            if (answer := self.process.stdout.readline()).endswith(b"\n"):
                return answer
            code = self.process.wait()
        finally:
            timer.cancel()
        self._errors.seek(0)
        raise EndedError(code, self._errors.read().decode(errors="replace").strip().rpartition("\n")[2])

    def close(self) -> None:
        with suppress(OSError), self._errors, self.process:
            self.process.kill()


def start_sandbox() -> None:
    """Start a template-rendering subprocess ahead of time, so that the first template need not wait for one."""
    _idle.append(_taken())


def ask_sandbox(request: str) -> bytes:
    """Send one line of JSON to a sandbox process and return its reply. Raise EndedError if it exits without one."""
    sandbox = _taken()
    try:
        answer = sandbox.exchange(request)
    except BaseException:
        sandbox.close()
        raise
    _idle.append(sandbox)
    return answer


def _taken() -> _Sandbox:
    with suppress(IndexError):
        while (sandbox := _idle.pop()).process.poll() is not None:
            sandbox.close()
        return sandbox
    return _Sandbox()


@atexit.register
def _close_all() -> None:
    while _idle:
        _idle.pop().close()


if hasattr(os, "register_at_fork"):  # a child must not share its parent's pipes
    os.register_at_fork(after_in_child=_idle.clear)
