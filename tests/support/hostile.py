"""Stand-ins for the workers' task that fail as native code does."""

import os
import signal
import time

from vocabdb.ingest import tasks


def failing_parser(folder, rules, is_deep):
    contents = [file.content for file in folder.files]
    if b"crash" in contents:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"hang" in contents:
        time.sleep(3600)
    return tasks.prepare_folder(folder, rules, is_deep)


def crashing_rules(folder, rules, is_deep):
    if rules:
        os.kill(os.getpid(), signal.SIGKILL)
    return tasks.prepare_folder(folder, rules, is_deep)
