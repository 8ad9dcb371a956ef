"""The guards on output files: the places that are refused, and backups of what is replaced."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from vocabdb.errors import UsageError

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


def require_replaceable(output: Path, named: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Raise UsageError if writing a report to `output` would overwrite an input. Any other file is backed up.

    `named` are the other paths on the command line.
    """
    if output.exists() and not output.is_file():  # a pipe or a device
        return
    if harm := _harm(output, [Path(os.path.realpath(each)) for each in named if _can_be_path(os.fspath(each))]):
        raise UsageError(f"{output} {harm}, so nothing was done; name another file to write")


def _can_be_path(text: str) -> bool:
    return 0 < len(text) < 4096 and "\0" not in text


def _harm(output: Path, named: list[Path]) -> str | None:
    real = Path(os.path.realpath(output))
    exists = output.is_file() and output.stat().st_size > 0
    places = (real, Path(os.path.realpath(output.parent), output.name))
    if any(path == real or (exists and os.path.isfile(path) and path.samefile(real)) for path in named):
        return "is also named elsewhere in this command"
    if exists and _is_stdin(real):
        return "is this command's input"
    if cache := cache_holding(output):
        return f"lies in {cache}"
    folders = [path.parent if os.path.isfile(path) else path for path in named]
    for place in places:
        is_in_target = place.parent in folders or any(place.is_relative_to(path) for path in named)
        if is_in_target and _is_read_by_loaders(place.name) and not (exists and writer_of(real)):
            return "is a file of a model that this command uses" if exists else "has the name of a model's own file"
    return None


def _is_read_by_loaders(name: str) -> bool:
    import vocabdb_ingest as ingest

    return ingest.is_side_file(name) or ingest.is_customary(name)


def _is_stdin(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(0), path.stat())
    return False


def cache_holding(path: Path) -> str | None:
    """Return "the Hub's cache" or "Ollama's store" if `path` lies in that download cache, or else None."""
    for place in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        for folder in (place, *place.parents):
            if folder.name in ("snapshots", "blobs") and folder.parent.name.startswith("models--"):
                return "the Hub's cache"
            if folder.name in ("manifests", "blobs") and all(
                (folder.parent / n).is_dir() for n in ("manifests", "blobs")
            ):
                return "Ollama's store"
    return None
