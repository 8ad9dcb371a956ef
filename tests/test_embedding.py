"""The API inside other programs: interrupts, nested calls, and what a job may cost."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from tests.support.builders import needs_posix, word_level, write
from tests.support.command import VOCABDB
from vocabdb.cli.table import table_lines
from vocabdb.errors import InputError, VocabdbError
from vocabdb.process.pool import IsolatedExecutor

ENDLESS = "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-o", "out.parquet"], ["-o", "out.parquet", "--limit", "5"]])
def test_ctrl_c_stops_a_query(tmp_path, options):
    # A suite that was started in the background would hand on its deafness to Ctrl-C.
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*VOCABDB, "sql", ENDLESS, *options]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=hears)
    while sum(psutil.Process(process.pid).cpu_times()[:2]) < 1.5:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    try:
        assert (process.wait(30), "interrupted" in process.stderr.read(), list(tmp_path.iterdir())) == (130, True, [])
    finally:
        process.kill()


@needs_posix("process groups")
def test_a_path_in_sys_path_an_interrupt_and_closing_are_no_crash(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, Path(tmp_path)])
    workers = IsolatedExecutor("vocabdb.ingest.tasks", 1)
    assert workers.submit(os.getpgid, 0).result() != os.getpgid(0)  # so a notebook's interrupt does not reach it
    running, waiting = workers.submit(time.sleep, 60), workers.submit(time.sleep, 60)
    workers.shutdown()
    for task in (running, waiting):
        with pytest.raises(VocabdbError, match="was closed") as raised:
            task.result()
        assert not isinstance(raised.value, InputError)


FORKING = """
import fcntl, os, sys
from vocabdb.process.pool import IsolatedExecutor, WorkerLostError
from vocabdb.process.children import Forked
held = open(sys.argv[1], "w")
fcntl.flock(held, fcntl.LOCK_EX)
workers = IsolatedExecutor("vocabdb.ingest.tasks", 1)
workers.warm_up(1)
assert isinstance(workers._idle[0], Forked)
assert workers.submit(os.getpgid, 0).result() != os.getpgid(0)
held.close()
fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)
workers.submit(os.write, 1, b"a library's noise").result()
assert isinstance(workers.submit(os.abort).exception(), WorkerLostError)
print(workers.submit(abs, -3).result())
workers.shutdown()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="need Linux, where workers are forked")
def test_a_forked_worker_holds_no_lock_or_output_of_its_caller_and_crashes_alone(tmp_path):
    done = subprocess.run([sys.executable, "-c", FORKING, tmp_path / "lock"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n", "")


def test_a_consumer_of_stream_can_query(db):
    assert db.stream("FROM range(2)", None, lambda _, rows: [db.rows("SELECT ? AS n", row) for row in rows]) == [
        [{"n": 0}],
        [{"n": 1}],
    ]


def test_rows_keeps_two_columns_of_one_name(db):
    assert db.rows("SELECT 1 AS a, 2 AS a, 3 AS a_1") == [{"a": 1, "a_2": 2, "a_1": 3}]


def test_a_limit_reads_no_further(cli, tmp_path):
    assert cli("sql", "FROM range(10000000000000)", "--limit", "5", "-o", tmp_path / "x.parquet").code == 0
    assert pq.read_table(tmp_path / "x.parquet")["range"].to_pylist() == [0, 1, 2, 3, 4]


def test_a_table_is_neither_held_nor_padded_to_its_longest_cell():
    rows = (("x" * 5000 if number == 0 else "y", number) for number in range(10**12))
    lines = table_lines(["text", "n"], rows)
    assert [len(next(lines)) > 5000 for _ in range(2000)].count(True) == 1


def test_one_high_id_takes_no_memory_for_the_gap(tmp_path):
    from vocabdb.check.context import RuleContext
    from vocabdb.check.rules import rule_named
    from vocabdb_ingest import folders_at, read_folder

    document = word_level("ab")
    document["model"]["vocab"]["c"] = 19_999_999
    (model_files,) = read_folder(*folders_at(write(tmp_path, {"tokenizer.json": document})))
    rule = rule_named("id-gap")
    tracemalloc.start()
    (found,) = rule.check(RuleContext(model_files))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.evidence["count"], peak < 5_000_000) == (19_999_997, True)
