"""The reading of model files straight from the Hugging Face Hub."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int = 5
    first_wait: float = 1.0  # each later one is twice as long
    timeout: float = 30.0  # of silence
    body_seconds: float = 600.0  # for a whole body, which a server could otherwise trickle for ever

    def tries(
        self, sleep: Callable[[float], None] = time.sleep, asked_wait: Callable[[], float] = lambda: 0.0
    ) -> Iterator[None]:
        """Yield once for each attempt, sleeping before each retry with exponential back-off.

        `asked_wait` returns the seconds that the server asks for, which are waited instead if they are more.
        """
        for number in range(self.attempts):
            if (pause := max(self.first_wait * 2 ** (number - 1) if number else 0.0, asked_wait())) > 0:
                sleep(pause)
            yield


DEFAULT_RETRIES = RetryPolicy()


def default_retries() -> RetryPolicy:
    return DEFAULT_RETRIES
