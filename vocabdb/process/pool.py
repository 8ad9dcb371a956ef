"""The executors: a process pool in which one task can crash or hang without harm to the others, and a Dask cluster.

The standard process pool fails every task when one worker dies, has no time limit for a task, and imports the caller's
script again in each worker.
"""

import importlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

from vocabdb.errors import InputError, UsageError, VocabdbError
from vocabdb.process import worker as worker_module
from vocabdb.process.children import Forked, Process, can_fork, own_python
from vocabdb.process.environment import for_worker

TASK_SECONDS = 180.0
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Worker = Process | Forked
_CONNECT_SECONDS = 10


class WorkerLostError(InputError):
    """The process that ran a task died, or was stopped for taking too long."""


class ClosedError(VocabdbError):
    def __init__(self) -> None:
        super().__init__("the database was closed while this call ran; the last commit is intact")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _call_in(worker: Worker, request: bytes, seconds: float) -> tuple[Any, Exception | None]:
    deadline = threading.Timer(seconds, worker.kill)
    deadline.start()
    try:
        worker.requests.write(request)
        worker.requests.flush()
        outcome: tuple[Any, Exception | None] = pickle.load(worker.answers)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        worker.close()
        raise _lost(seconds if deadline.finished.wait(0.1) else None) from None
    finally:
        deadline.cancel()
    return outcome


def _lost(seconds: float | None) -> WorkerLostError:
    step = "check that the file is what it should be, and report it if so"
    if seconds is None:
        return WorkerLostError("crashed", f"a native library crashed on it, or memory ran out; {step}")
    return WorkerLostError("timed-out", f"the work on it was stopped after {seconds:g} s; {step}")


class IsolatedExecutor(Executor):
    """A pool of worker processes, started on demand, in which a task that crashes or hangs fails alone.

    Each worker first imports the module `preloaded`, and calls its function `warm_up`.
    """

    def __init__(self, preloaded: str, workers: int | None = None, task_seconds: float = TASK_SECONDS) -> None:
        self._preloaded = preloaded
        self.workers = workers or usable_cores()
        self._threads = ThreadPoolExecutor(self.workers)
        self._task_seconds = task_seconds
        self._idle: list[Worker] = []
        self._started: set[Worker] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def submit(
        self, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        # Pickled here, since that may read the store, and the caller may go on to change the arguments.
        request = pickle.dumps((function, args, kwargs), pickle.HIGHEST_PROTOCOL)
        with self._lock:
            if self._is_closed:
                raise ClosedError
            return self._threads.submit(self._call, request)

    def warm_up(self, count: int) -> None:
        """Start up to `count` workers early, before the caller has threads or has done its heavy imports."""
        with self._lock:
            missing = range(min(count, self.workers) - len(self._started))
            if missing and can_fork():
                importlib.import_module(self._preloaded)  # once, for all the copies
                self._idle += [Forked(partial(worker_module.serve, self._preloaded)) for _ in missing]
            else:
                self._idle += [self._spawned() for _ in missing]
            self._started.update(self._idle)

    def _spawned(self) -> Process:
        return Process(own_python(worker_module.__name__, self._preloaded), for_worker(), is_guarded=False)

    def _call(self, request: bytes) -> Any:
        with self._lock:
            if self._is_closed:
                raise ClosedError
            worker = self._idle.pop() if self._idle else self._spawned()
            self._started.add(worker)
        try:
            result, error = _call_in(worker, request, self._task_seconds)
        except WorkerLostError:
            self._started.discard(worker)
            if self._is_closed:
                raise ClosedError from None
            raise
        self._idle.append(worker)
        if error is not None:
            raise error
        return result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers. Tasks that are running or waiting raise `ClosedError`."""
        with self._lock:
            self._is_closed = True
            self._threads.shutdown(wait=False)
            for worker in list(self._started):
                worker.kill()
            for worker in self._idle:
                worker.close()


class _ClusterExecutor(Executor):
    def __init__(self, client: Any, preloaded: str) -> None:
        self._preloaded = preloaded
        self._executor = client.get_executor(pure=False)
        self.workers = max(1, sum(client.nthreads().values()))

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # As one opaque value, or Dask would search the arguments for tasks of its own.
        call = pickle.dumps((function, args, kwargs))
        future: Future[Any] = self._executor.submit(_run_isolated, self._preloaded, call)
        return future


@cache
def _local_executor(preloaded: str) -> IsolatedExecutor:
    return IsolatedExecutor(preloaded)


def _run_isolated(preloaded: str, call: bytes) -> Any:
    """Run a task in a process of its own, so that a parser that crashes or hangs costs only that task."""
    function, args, kwargs = pickle.loads(call)
    return _local_executor(preloaded).submit(function, *args, **kwargs).result()


@contextmanager
def cluster_executor(address: str, preloaded: str) -> Iterator[Executor]:
    try:
        import dask.config
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask; install vocabdb[dask] here and on the workers") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address} ({error}); check the address") from error
    # A task carries its file, so it is large by design.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        yield _ClusterExecutor(client, preloaded)
