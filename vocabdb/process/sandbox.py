"""The child process in which chat templates run: it reads JSON requests from stdin and answers on stdout, one a line.

A renderer limits its own steps, but one step can double a string, so memory and processor time are limited too. On
Linux the kernel does that. Elsewhere the parent watches this process. Off Windows, it can open no file or socket.
"""

import importlib
import json
import math
import sys
import time
import warnings

import msgspec

MEMORY_BYTES = 512 << 20
PROCESSOR_SECONDS = 10  # for each request
BY_KERNEL = "bounded-by-kernel"


def _bound() -> None:
    import resource

    seconds = math.ceil(time.process_time()) + PROCESSOR_SECONDS
    limits = {resource.RLIMIT_DATA: MEMORY_BYTES, resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}
    for limit, value in limits.items():
        highest = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (value if highest < 0 else min(value, highest), highest))


def _forbid_files() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))


def _say_last_words(kind: type[BaseException], error: BaseException, _: object) -> None:
    """Print an error without its traceback, for which Python would have to open files."""
    sys.stderr.write("MemoryError\n" if kind is MemoryError else f"{kind.__name__}: {error}\n")


def main(module: str, bounds: str = "") -> None:
    """Import `module`, and then answer JSON requests from stdin until it closes.

    Each request names one of the module's functions, and gives its arguments. Nothing more can be imported by then.
    """
    tasks = importlib.import_module(module)
    warnings.simplefilter("ignore")  # to show one, Python reads the source
    sys.excepthook = _say_last_words
    _forbid_files()
    for line in sys.stdin.buffer:
        if bounds == BY_KERNEL:
            _bound()
        task, arguments = json.loads(line)
        answer = getattr(tasks, task)(**arguments)
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()
