"""Temporary folders that are removed even if the process gets SIGTERM or SIGHUP."""

import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_folders: set[Path] = set()
_uninterrupted = threading.Lock()
_deferred: list[int] = []


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a hidden temporary folder in `parent` that only its owner can read, and remove it afterwards.

    Files can be renamed out of it only within `parent`'s file system. The random part of its name is all digits,
    because older transformers releases take letters such as "t5" in a path for a model type.
    """
    with cleanup_on_termination():
        folder = Path(parent or tempfile.gettempdir(), f".vocabdb-{secrets.randbits(40)}.part").absolute()
        folder.mkdir(0o700)
        _folders.add(folder)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            _folders.discard(folder)


@contextmanager
def cleanup_on_termination() -> Iterator[None]:
    """Install SIGTERM and SIGHUP handlers, for the length of the block, that remove all temporary folders.

    Only the main thread can set a handler, so a program that writes from other threads must enter this on its main
    thread.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer SIGTERM and SIGHUP until the block ends, so that a group of renames is not left half done."""
    try:
        with _uninterrupted:
            yield
    finally:
        while _deferred:
            os.kill(os.getpid(), _deferred.pop())


def _terminate(number: int, _frame: FrameType | None) -> None:
    if _uninterrupted.locked():
        _deferred.append(number)
        return
    for folder in list(_folders):
        shutil.rmtree(folder, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
