"""Backups of the files that vocabdb replaces, and the record by which it knows its own reports."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

BACKUPS = Path(".cache", "huggingface", "vocabdb-backup")  # `hf upload` leaves out .cache/huggingface, and no other


def backups_in(folder: Path) -> Path:
    """Create the place for the backups of `folder`, which git ignores too, and return it."""
    (folder / BACKUPS).mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), (folder / BACKUPS / ".gitignore").open("x") as stream:
        stream.write("*\n")
    return folder / BACKUPS


def new_backup(folder: Path) -> Path:
    """Create an empty backup folder for `folder`, named by the time, and return it."""
    stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
    backups = backups_in(folder)
    for number in count():
        backup = backups / (f"{stamp}-{number}" if number else stamp)
        with suppress(FileExistsError):
            backup.mkdir()
            break
    return backup


def keep(file: Path, copy: Path) -> None:
    """Make `copy` hold what `file` holds now, also after `file` has been replaced by a rename."""
    if file.is_symlink():
        copy.symlink_to(file.parent.absolute() / file.readlink())
        return
    try:
        os.link(file, copy)  # a GGUF may be too large to copy
    except OSError:  # a file system without links
        shutil.copy2(file, copy)


def keep_replaced(old: Path, new: Path, writer: str, notify: Callable[[str], None]) -> None:
    """Back up the file `old`, unless it is empty, equal to `new`, or what the same `writer` last wrote there."""
    digest = digest_of(new)
    if old.exists() and old.stat().st_size and writer_of(old) != writer and digest_of(old) != digest:
        copy = new_backup(old.parent) / old.name
        keep(old, copy)
        notify(f"{old} is replaced; what it held is kept as {copy}")
    _remember(old, writer, digest)


def digest_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _remember(path: Path, writer: str, digest: str) -> None:
    """Record that `writer`, a command's name and a hash of its arguments, wrote `path` with this `digest`."""
    with suppress(OSError):  # without the record, the file is backed up when it is next replaced
        _record_of(path).parent.mkdir(parents=True, exist_ok=True)
        _record_of(path).write_text(f"{digest} {writer}", encoding="utf-8")


def writer_of(path: Path) -> str | None:
    """Return the command that wrote the file at `path`, or None if none did or the file has changed since."""
    with suppress(OSError, ValueError):
        digest, _, writer = _record_of(path).read_text(encoding="utf-8").partition(" ")
        if digest == digest_of(path):
            return writer
    return None


def _record_of(path: Path) -> Path:
    import platformdirs

    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
    state = os.environ.get("XDG_STATE_HOME")
    return (Path(state, "vocabdb") if state else platformdirs.user_state_path("vocabdb", False)) / "reports" / name
