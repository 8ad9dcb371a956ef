"""The bounds of one sync."""

import threading
import time

from vocabdb_ingest import OutOfTimeError


class Budget:
    def __init__(self, limit: int | None, max_seconds: float | None) -> None:
        self.repos_left = 2**31 if limit is None else limit
        self._deadline = float("inf") if max_seconds is None else time.monotonic() + max_seconds
        self._has_ended = threading.Event()

    def sleep(self, seconds: float = 0) -> None:
        """Wait, unless that would pass the deadline."""
        if time.monotonic() + seconds >= self._deadline or self._has_ended.wait(seconds):
            raise OutOfTimeError("--max-time was reached")

    def end(self) -> None:
        """Wake the threads that are waiting for quota, so that they end too."""
        self._has_ended.set()
