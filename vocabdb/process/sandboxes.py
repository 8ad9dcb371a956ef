"""The pool of sandbox processes, which are kept because a start takes longer than most requests."""

import atexit
import os
import signal
import sys
from contextlib import suppress

from vocabdb.process import sandbox
from vocabdb.process.children import NoAnswerError, Process, own_python
from vocabdb.process.environment import for_own_python

WAIT_SECONDS = 60.0  # on the clock, which says nothing of the request; its processor time has a bound of its own
KERNEL_BOUNDS = sys.platform == "linux"  # macOS ignores a limit on memory, and Windows has none
_SIGNALS_OF_BOUNDS = ("SIGXCPU", "SIGABRT", "SIGSEGV", "SIGBUS")  # processor time, the heap and the stack
_WINDOWS_CODES_OF_BOUNDS = (0xC00000FD, 0xC0000409)  # the stack, and an abort for want of heap


class PastTheBoundsError(Exception):
    """The error for a request that took more memory or processor time than a sandbox may."""


class StoppedError(Exception):
    """The error for a sandbox that was stopped through no fault of the request, as on a busy machine."""


class EndedError(Exception):
    """The error for a sandbox that exited by itself without an answer. Its message is the last line that it printed."""


class _Watch:
    """A check of one request against the bounds, for the systems whose kernel does not enforce them."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._first_seconds: float | None = None

    def __call__(self) -> None:
        import psutil

        with suppress(psutil.Error):  # it has just ended
            process = psutil.Process(self._pid)
            seconds = sum(process.cpu_times()[:2])
            if self._first_seconds is None:
                self._first_seconds = seconds
            is_too_large = process.memory_info().rss > sandbox.MEMORY_BYTES
            if is_too_large or seconds - self._first_seconds > sandbox.PROCESSOR_SECONDS:
                raise PastTheBoundsError


class Sandboxes:
    """A pool of bounded processes with an empty environment. Each runs the functions of one `module`."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._idle: list[Process] = []
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):  # a child must not share its parent's pipes
            os.register_at_fork(after_in_child=self._idle.clear)

    def warm_up(self) -> None:
        """Start a sandbox ahead of time, so that the first request need not wait for one."""
        self._idle.append(self._taken())

    def ask(self, request: str) -> bytes:
        """Send one line of JSON to a sandbox, and return its answer."""
        process = self._taken()
        try:
            answer = _answer_of(process, request)
        except BaseException:
            process.close()
            raise
        self._idle.append(process)
        return answer

    def _taken(self) -> Process:
        with suppress(IndexError):
            while (process := self._idle.pop()).exit_code(0) is not None:
                process.close()
            return process
        command = own_python(sandbox.__name__, self._module, sandbox.BY_KERNEL if KERNEL_BOUNDS else "")
        return Process(command, for_own_python(), is_guarded=not KERNEL_BOUNDS)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _answer_of(process: Process, request: str) -> bytes:
    watch = None if KERNEL_BOUNDS else _Watch(process.pid)
    try:
        answer = process.exchange(request.encode() + b"\n", WAIT_SECONDS, watch=watch)
    except NoAnswerError:
        raise StoppedError from None
    if answer.endswith(b"\n"):
        return answer
    code = process.exit_code(WAIT_SECONDS)
    if code is None or (code < 0 and signal.Signals(-code).name not in _SIGNALS_OF_BOUNDS):
        raise StoppedError
    if code < 0 or code in _WINDOWS_CODES_OF_BOUNDS or process.last_words().startswith("MemoryError"):
        raise PastTheBoundsError
    raise EndedError(process.last_words())
