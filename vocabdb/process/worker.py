"""A worker process: it reads pickled calls from one pipe, and writes pickled results to another.

Both ends of the pipes are vocabdb's own. No model file is ever unpickled.
"""

import gc
import importlib
import os
import pickle
import sys
from typing import BinaryIO

from vocabdb.process.heap import keep_freed_memory
from vocabdb.process.sandboxes import start_sandbox


def import_tasks() -> None:
    """Import the modules that worker tasks commonly need, so that the first task does not wait for them."""
    importlib.import_module("vocabdb.ingest.tasks")
    importlib.import_module("vocabdb.check.rules").all_rules()


def serve(requests: BinaryIO, results: BinaryIO) -> None:
    """Run each pickled call from `requests` and write its result or exception to `results`, until the pipe closes."""
    # Parsing makes millions of objects and no cycles, so collecting between tasks is enough.
    gc.freeze()
    gc.disable()
    keep_freed_memory()
    start_sandbox()
    while True:
        try:
            function, arguments, options = pickle.load(requests)
        except EOFError:
            return
        outcome: tuple[object, Exception | None]
        try:
            outcome = (function(*arguments, **options), None)
        except Exception as error:
            outcome = (None, error)
        pickle.dump(outcome, results, pickle.HIGHEST_PROTOCOL)
        results.flush()
        del arguments, outcome
        gc.collect()


def main() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the results
    import_tasks()
    serve(sys.stdin.buffer, results)


if __name__ == "__main__":
    main()
