"""Making Ctrl-C stop DuckDB, and arrive as KeyboardInterrupt."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Result = TypeVar("Result")


@contextmanager
def ctrl_c_as_interrupt(cursor: "DuckDBPyConnection") -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # DuckDB's word for Ctrl-C
            raise
        cursor.interrupt()
        raise KeyboardInterrupt from None


def interruptible(cursor: "DuckDBPyConnection", work: Callable[[], Result]) -> Result:
    """For work in which DuckDB never looks for a signal, as when it fills Arrow tables."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            return running.result()
        except KeyboardInterrupt:
            while wait([running], 0.02).not_done:
                cursor.interrupt()
            raise
