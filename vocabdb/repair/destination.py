"""The folder that `--into` names. No file in it is overwritten, and none appears before all are whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from vocabdb.errors import UsageError

Write = Callable[[IO[bytes]], object]


def require_free(into: Path, names: Iterable[str]) -> None:
    if os.path.lexists(into) and not into.is_dir():
        raise UsageError(f"{into} is not a folder; name a new one with --into")
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise UsageError(f"the model has a file named {name}, which would lie outside {into}")
        if os.path.lexists(into / name):
            raise UsageError(f"{into / name} exists, and no file is overwritten; name a new folder with --into")


def holding(content: bytes) -> Write:
    return lambda stream: stream.write(content)


@contextmanager
def on_trial(files: Mapping[str, Write]) -> Iterator[Path]:
    """Where libraries can open the files before they are accepted."""
    with tempfile.TemporaryDirectory() as scratch:
        _write(Path(scratch), files)
        yield Path(scratch)


def deliver(into: Path, files: Mapping[str, Write]) -> None:
    """A new folder appears at one stroke. Into one that exists the files are moved in the order given."""
    require_free(into, files)
    exists = into.is_dir()
    into.parent.mkdir(parents=True, exist_ok=True)
    part = (into if exists else into.parent) / f".vocabdb-{os.urandom(6).hex()}.part"
    try:
        _write(part, files)
        require_free(into, files)
        if not exists:
            part.rename(into)
        for name in files if exists else ():
            (into / name).parent.mkdir(exist_ok=True)
            (part / name).rename(into / name)
    except OSError as error:
        error.filename = str(error.filename or into).replace(str(part), str(into))
        raise
    finally:
        shutil.rmtree(part, ignore_errors=True)


def _write(folder: Path, files: Mapping[str, Write]) -> None:
    require_free(folder, files)
    for name, write in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
