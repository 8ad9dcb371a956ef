"""Timing, peak memory, and a row of the results."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

VOCABDB = str(Path(sys.executable).with_name("vocabdb"))


@dataclass
class Figure:
    name: str
    value: float
    raw: str
    at_most: float | None = None
    at_least: float | None = None
    unit: str = "x"

    def __str__(self):
        target = "none"
        if self.at_most is not None:
            target = f"≤ {self.at_most:,.4g}{self.unit}" + " **missed**" * (self.value > self.at_most)
        if self.at_least is not None:
            target = f"≥ {self.at_least:,.4g}{self.unit}" + " **missed**" * (self.value < self.at_least)
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.name} | {value}{self.unit} | {target} | {self.raw} |"


def shown(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def ratio(name, first, second, **target):
    return Figure(name, first / second, f"{shown(first)} against {shown(second)}", **target)


def best_of(repeats, *actions):
    """Each action's shortest time. They take turns, so that a busy spell of the machine hits them alike."""
    times = [[] for _ in actions]
    for _ in range(repeats):
        for own, action in zip(times, actions, strict=True):
            started = time.perf_counter()
            action()
            own.append(time.perf_counter() - started)
    return [min(own) for own in times]


def run(*command):
    done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{command} failed: {done.stderr}")


def run_with_peak(*command):
    """The seconds, and the peak resident MB of the process and its workers together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children())))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, peak / 1e6


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
