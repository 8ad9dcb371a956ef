"""The script that ends a child of vocabdb when vocabdb ends first. It gets the child's id and our import path.

It waits for its stdin to close, which the system does however vocabdb ends. A signal handler would miss SIGKILL, and
cannot be set from a thread.
"""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    sys.stdin.buffer.read()
    if sys.platform == "win32":
        sys.path[:] = sys.argv[2:]
        import psutil

        child = psutil.Process(int(sys.argv[1]))
        for process in (*child.children(recursive=True), child):
            with suppress(psutil.Error):
                process.kill()
    else:
        os.killpg(int(sys.argv[1]), signal.SIGKILL)
