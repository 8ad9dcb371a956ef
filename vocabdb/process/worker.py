"""A worker process: it reads pickled calls from one pipe, and writes pickled results to another.

Both ends of the pipes are vocabdb's own. No model file is ever unpickled.
"""

import gc
import importlib
import os
import pickle
import sys
from typing import IO

from vocabdb.process.heap import keep_freed_memory


def serve(preloaded: str, requests: IO[bytes], results: IO[bytes]) -> None:
    """Run each pickled call from `requests` and write its result or exception to `results`, until the pipe closes.

    First it imports the module `preloaded` and calls its `warm_up`, so that no task waits for that.
    """
    importlib.import_module(preloaded).warm_up()
    # Parsing makes millions of objects and no cycles, so collecting between tasks is enough.
    gc.freeze()
    gc.disable()
    keep_freed_memory()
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


def main(preloaded: str) -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the results
    serve(preloaded, sys.stdin.buffer, results)
