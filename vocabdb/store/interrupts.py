"""Making Ctrl-C stop DuckDB, and arrive as KeyboardInterrupt."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Result = TypeVar("Result")


@contextmanager
def ctrl_c_as_interrupt() -> Iterator[None]:
    """For the short statements that set a connection up."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # DuckDB's word for Ctrl-C
            raise
        raise KeyboardInterrupt from None


def interruptible(cursor: "DuckDBPyConnection", work: Callable[[], Result]) -> Result:
    """DuckDB looks for a signal only between its tasks, and one task can last as long as the query."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        return work()
    pool = ThreadPoolExecutor(1)
    running = pool.submit(work)
    pool.shutdown(wait=False)
    try:
        return running.result()
    except KeyboardInterrupt:
        while wait([running], 0.02).not_done:
            cursor.interrupt()
        raise
