"""The guard that refuses an output file which the same command reads or writes, or which lies in a download cache."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vocabdb.disk.backups import writer_of
from vocabdb.errors import UsageError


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
