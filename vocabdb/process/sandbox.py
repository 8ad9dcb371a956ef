"""The subprocess in which chat templates run: it reads JSON requests from stdin and answers on stdout, one a line.

A renderer limits its own steps, but one step can double a string, so memory and processor time are limited here.
"""

import importlib
import json
import math
import sys
import time

import msgspec

MEMORY_BYTES = 512 << 20
PROCESSOR_SECONDS = 10  # for each request


def _bound() -> None:
    if sys.platform == "linux":
        import resource

        seconds = math.ceil(time.process_time()) + PROCESSOR_SECONDS
        for limit, value in {
            resource.RLIMIT_DATA: MEMORY_BYTES,
            resource.RLIMIT_CPU: seconds,
            resource.RLIMIT_CORE: 0,
        }.items():
            highest = resource.getrlimit(limit)[1]
            resource.setrlimit(limit, (value if highest < 0 else min(value, highest), highest))


def main() -> None:
    """Answer JSON requests from stdin until it closes.

    Each request names a function of this package, as MODULE:FUNCTION, and gives its arguments.
    """
    importlib.import_module("vocabdb.chat.jinja.tasks")  # while no request is waiting
    for line in sys.stdin.buffer:
        _bound()
        task, arguments = json.loads(line)
        module, _, function = task.partition(":")
        answer = getattr(importlib.import_module(f"vocabdb.chat.{module}"), function)(**arguments)
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
