"""Opening a database."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from vocabdb.api.changing import Changing

DEFAULT_WAIT_SECONDS = 60.0


class Database(Changing):
    """A folder of tokenizers. The methods are in vocabdb/api, and docs/python.md lists them."""

    def close(self) -> None:
        """Stop the worker processes and let go of the files."""
        if executor := self.__dict__.pop("_executor", None):
            executor.shutdown(wait=False, cancel_futures=True)
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    offline: bool = False,
    wait: float = DEFAULT_WAIT_SECONDS,
    notify: Callable[[str], None] | None = None,
) -> Database:
    """The database at `path`, else at VOCABDB_DB, else in the user's data folder. The first write creates it.

    `offline` forbids the Hub. `wait` is how many seconds a write waits for another writer.
    `notify` gets notices, such as that of a Hub fetch; by default they are logged as warnings.
    """
    chosen = path or os.environ.get("VOCABDB_DB") or _default_path()
    root = Path(os.path.realpath(os.path.expanduser(chosen)))
    return Database(root, offline, notify or logging.getLogger("vocabdb").warning, wait)


def _default_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("vocabdb", appauthor=False)
