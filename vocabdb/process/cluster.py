"""An executor that parses and checks models on a Dask cluster. Only the local process writes to the store."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import cache
from typing import Any

from vocabdb.errors import UsageError
from vocabdb.process.pool import IsolatedExecutor

_CONNECT_SECONDS = 10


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
