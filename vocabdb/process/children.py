"""Starts worker processes, either as a new Python or as a fork, which has nothing left to import."""

import gc
import os
import signal
import subprocess
import sys
import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

from vocabdb.process import worker

_PIPE_BYTES = 1 << 20  # tasks are megabytes, and the default would take hundreds of turns for each


class WorkerProcess(ABC):
    """A running worker process and its two pipes. It has its own session, so that Ctrl-C reaches only the parent."""

    requests: IO[bytes]
    results: IO[bytes]

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def _wait(self) -> None: ...

    def stop(self) -> None:
        self.kill()
        with suppress(OSError), self.results, self.requests:
            self._wait()


class Spawned(WorkerProcess):
    """A worker that runs in a newly started Python interpreter."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a Rust panic prints a backtrace before it is raised
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pipesize=_PIPE_BYTES,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self.requests, self.results = self._process.stdin, self._process.stdout

    def kill(self) -> None:
        self._process.kill()

    def _wait(self) -> None:
        self._process.wait()


class Forked(WorkerProcess):
    """A worker made by forking this process. Get it from `start_workers`, which knows when forking is safe."""

    def __init__(self) -> None:
        (requests_out, requests_in), (results_out, results_in) = _pipe(), _pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of Arrow's allocator thread
            pid = os.fork()
        if not pid:
            _serve_in_copy(requests_out, results_in)
        os.close(requests_out)
        os.close(results_in)
        self._pid: int | None = pid
        self.requests, self.results = os.fdopen(requests_in, "wb"), os.fdopen(results_out, "rb")

    def kill(self) -> None:
        if pid := self._pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _wait(self) -> None:
        pid, self._pid = self._pid, None  # another process may get the number next
        if pid:
            os.waitpid(pid, 0)


def start_workers(count: int) -> list[WorkerProcess]:
    """Start `count` worker processes: by forking if this is Linux and there is only one thread, else by spawning.

    In a fork, the locks of any other thread would stay held.
    """
    if count < 1 or sys.platform != "linux" or len([*Path("/proc/self/task").glob("*")]) != 1:
        return [Spawned() for _ in range(count)]
    worker.import_tasks()
    return [Forked() for _ in range(count)]


def _pipe() -> tuple[int, int]:
    import fcntl

    ends = os.pipe()
    with suppress(PermissionError):  # past the user's quota, it keeps its size
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return ends


def _serve_in_copy(requests: int, results: int) -> NoReturn:
    """Run tasks in a forked child, cut off from the parent's files, locks and terminal, and exit without clean-ups."""
    try:
        gc.freeze()
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {requests, results, nowhere}:
            os.dup2(nowhere, descriptor)  # not closed, or a file object of the caller's could reach a new file
        worker.serve(os.fdopen(requests, "rb"), os.fdopen(results, "wb"))
    finally:
        os._exit(0)
