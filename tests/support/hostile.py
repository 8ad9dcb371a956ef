"""Stand-ins for the workers' tasks that fail as native code does."""

import os
import signal
import time

from vocabdb.workers import tasks
from vocabdb_ingest.assemble import extract


def parse_file(content, name):
    if content == b"crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if content == b"hang":
        time.sleep(3600)
    return extract.parse_file(content, name)


def assemble_and_check(draft, rules):
    if rules:
        os.kill(os.getpid(), signal.SIGKILL)
    return tasks.assemble_and_check(draft, rules)
