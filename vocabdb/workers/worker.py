"""The program that `IsolatedExecutor` runs: pickled calls on stdin, pickled results on stdout.

Both ends of the pipe are vocabdb's own. No model file is ever unpickled.
"""

import gc
import importlib
import os
import pickle
import sys


def main() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the results
    # Now, not when the first task is waiting.
    importlib.import_module("vocabdb.workers.tasks")
    importlib.import_module("vocabdb.check.rules").all_rules()
    # Parsing makes millions of objects and no cycles, so collecting between tasks is enough.
    gc.freeze()
    gc.disable()
    while True:
        try:
            function, arguments, options = pickle.load(sys.stdin.buffer)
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


if __name__ == "__main__":
    main()
