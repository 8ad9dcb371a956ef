"""Atomic writing of output files: each appears complete or not at all."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from vocabdb.disk.scratch import scratch_folder

if TYPE_CHECKING:
    import pyarrow as pa

BeforeReplacing = Callable[[Path, Path], None]
_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")  # these may lead to a file that the shell has open
_FSCTL_SET_SPARSE = 0x900C4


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
