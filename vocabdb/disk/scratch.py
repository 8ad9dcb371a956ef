"""Files that appear complete or not at all, and temporary folders that go even on SIGTERM or SIGHUP."""

import os
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_folders: set[Path] = set()
_uninterrupted = threading.Lock()
_deferred: list[int] = []
BeforeReplacing = Callable[[Path, Path], None]
_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")  # these may lead to a file that the shell has open
_FSCTL_SET_SPARSE = 0x900C4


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


@contextmanager
def replacing(path: Path, mode: str = "w", before: BeforeReplacing | None = None) -> Iterator[IO[Any]]:
    """Yield a stream whose content atomically replaces the file at `path` when the block ends.

    `before` gets the old file's path and the finished new file's. If the block raises, the old file stays. A pipe or a
    device is written to directly.
    """
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    if (path.exists() and not path.is_file()) or _STREAM.fullmatch(path.as_posix()):
        with path.open(mode.replace("w", "a"), **options) as stream:
            yield stream
        return
    real = Path(os.path.realpath(path))
    try:
        with scratch_folder(real.parent) as scratch:
            draft = scratch / real.name
            with draft.open(mode, **options) as stream:
                yield stream
            if real.exists():
                shutil.copymode(real, draft)
            if before:
                before(real, draft)
            draft.replace(real)
    except OSError as error:
        error.filename = str(path) if ".vocabdb-" in str(error.filename) else error.filename
        raise


def write_parquet(table: "pa.Table", path: Path, before: BeforeReplacing | None = None) -> None:
    import pyarrow.parquet as pq

    with replacing(path, "wb", before) as stream:
        pq.write_table(table, stream, compression="zstd")


def extend_with_hole(stream: IO[bytes], size: int) -> None:
    """Extend the file that `stream` has written to `size` bytes, with zeros that take no room on disk."""
    if size <= stream.tell():
        return
    if sys.platform == "win32":  # it would write every zero
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        returned = ctypes.byref(ctypes.c_ulong())
        ctypes.windll.kernel32.DeviceIoControl(handle, _FSCTL_SET_SPARSE, None, 0, None, 0, returned, None)
    stream.seek(size - 1)
    stream.write(b"\0")
