"""The script that ends a child of vocabdb when vocabdb ends first. Its argument is the child's process id.

It waits for its stdin to close, which the system does however vocabdb ends. A signal handler would miss SIGKILL, and
cannot be set from a thread.
"""

import os
import signal
import sys

if __name__ == "__main__":
    sys.stdin.buffer.read()
    if sys.platform == "win32":
        import subprocess

        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/F", "/T", "/PID", sys.argv[1]], check=False)  # with its own children
        os.kill(int(sys.argv[1]), signal.SIGTERM)
    else:
        os.killpg(int(sys.argv[1]), signal.SIGKILL)
