"""Safe writing into the `--into` folder: no file is overwritten, and none appears until all are fully written."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from vocabdb.disk.scratch import scratch_folder, uninterrupted
from vocabdb.errors import UsageError

_OWNER_FILE, _OWNER_FOLDER = 0o600, 0o700


@dataclass(frozen=True)
class NewFile:
    """A file to be written: a function that writes its content, and the most open permissions (`mode`) it may get."""

    write: Callable[[IO[bytes]], object]
    mode: int | None = None


def holding(content: bytes, mode: int | None = None) -> NewFile:
    return NewFile(lambda stream: stream.write(content), mode)


def require_free(into: Path, names: Iterable[str]) -> None:
    if os.path.lexists(into) and not into.is_dir():
        raise UsageError(f"{into} is not a folder; name a new one with --into")
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise UsageError(f"the model has a file named {name}, which would lie outside {into}")
        if os.path.lexists(into / name):
            raise UsageError(f"{into / name} exists, and no file is overwritten; name a new folder with --into")


@contextmanager
def on_trial(files: Mapping[str, NewFile]) -> Iterator[Path]:
    """Write `files` to a temporary folder and yield its path, so that real libraries can test them before delivery."""
    with staged(files, None) as folder:
        yield folder


@contextmanager
def staged(files: Mapping[str, NewFile], parent: Path | None, source: Path | None = None) -> Iterator[Path]:
    """Write `files` to a temporary folder under `parent`, and yield its path.

    The folder and its subfolders get no wider permissions than their counterparts in the folder `source`.
    """
    with scratch_folder(parent) as scratch:
        folder = scratch / "model"
        require_free(folder, files)
        _make_folders(folder, PurePosixPath(), source)
        for name, file in files.items():
            _make_folders(folder, PurePosixPath(name).parent, source)
            opener = partial(os.open, mode=0o666 if file.mode is None else file.mode | _OWNER_FILE)
            with open(folder / name, "xb", opener=opener) as stream:
                file.write(stream)
                stream.flush()
                os.fsync(stream.fileno())
        yield folder


def _reach(folder: Path | None) -> int:
    """Return a mode mask with all three bits set for each class of user that may enter `folder`: 0o750 gives 0o770."""
    mode = folder.stat().st_mode if folder else 0o777
    return 0o700 | (0o070 if mode & stat.S_IXGRP else 0) | (0o007 if mode & stat.S_IXOTH else 0)


def _make_folders(root: Path, path: PurePosixPath, source: Path | None) -> None:
    for each in (*reversed(path.parents), path):
        mode = (source / each).stat().st_mode if source and (source / each).is_dir() else 0o777
        (root / each).mkdir(mode & 0o777 | _OWNER_FOLDER, exist_ok=True)


def deliver(into: Path, files: Mapping[str, NewFile], source: Path | None) -> None:
    """Write `files` into the folder `into`, without overwriting anything.

    A new folder appears atomically, by one rename. If `into` exists, the finished files are moved into it in the order
    given.
    """
    require_free(into, files)
    exists = into.is_dir()
    into.parent.mkdir(parents=True, exist_ok=True)
    try:
        with staged(files, into if exists else into.parent, source) as folder, uninterrupted():
            require_free(into, files)
            if exists:
                _move_all(files, folder, into, source)
            else:
                folder.rename(into)
    except OSError as error:
        error.filename = str(into)
        raise


def _move_all(names: Iterable[str], folder: Path, into: Path, source: Path | None) -> None:
    opened = _reach(into) & ~_reach(source)  # users who may enter `into` but could not enter `source`
    try:
        for name in names:
            _make_folders(into, PurePosixPath(name).parent, source)
            (folder / name).chmod((folder / name).stat().st_mode & ~opened)
            (folder / name).rename(into / name)
    except BaseException:
        for name in (name for name in names if not (folder / name).exists()):
            (into / name).unlink()
        raise
