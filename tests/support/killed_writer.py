"""Kill a writer at random moments: DATABASE SCRATCH COUNT. Prints how many kills hit each operation.

Each writer is a fork of this process, which has imported everything and started no thread.
"""

import json
import multiprocessing
import random
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tokenizers  # noqa: F401

import vocabdb
import vocabdb.ingest.commands
import vocabdb.store.upkeep
from tests.support.builders import word_level, write
from vocabdb.check.rules import all_rules

OPERATIONS = ("ingest", "compact")


class InThisProcess(ThreadPoolExecutor):
    """With no worker to start, the kills fall on the writing."""

    def warm_up(self, count):
        pass


def keep_writing(root, scratch, operation, has_started):
    database = vocabdb.connect(root, offline=True)
    database._executor = InThisProcess(1)
    while True:
        if operation == "ingest" or not database.rows("FROM models LIMIT 1"):
            pair = [uuid.uuid4().hex for _ in "ab"]
            for name in pair:
                write(
                    scratch / name,
                    {"tokenizer.json": word_level(["shared", *(f"{name}{i}" for i in range(39))])},
                )
            has_started.set()
            database.ingest(*(scratch / name for name in pair))
        else:
            has_started.set()
            database.compact()


def main(root, scratch, count):
    all_rules()
    forks, chance, kills = multiprocessing.get_context("fork"), random.Random(0), Counter()
    for _ in range(int(count)):
        operation, has_started = chance.choice(OPERATIONS), forks.Event()
        writer = forks.Process(target=keep_writing, args=(root, Path(scratch), operation, has_started))
        writer.start()
        has_started.wait(60)
        # A tenth of the writers get past a commit, however slow the machine is.
        if chance.random() < 0.1:
            has_started.clear()
            has_started.wait(60)
        time.sleep(chance.random() * 0.9)
        writer.kill()
        writer.join()
        if writer.exitcode != -9:
            sys.exit("the writer failed by itself")
        kills[operation] += 1
    print(json.dumps(kills))


if __name__ == "__main__":
    main(*sys.argv[1:])
