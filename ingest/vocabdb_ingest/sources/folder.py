"""The listing of folders on disk: a path with its subfolders, or every revision in the local Hugging Face cache."""

import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from vocabdb_ingest.errors import SourceError
from vocabdb_ingest.model.file_names import MODELFILE, SIDE_FOLDERS
from vocabdb_ingest.sources.base import Folder, LocalFile, Provenance, SourceFile
from vocabdb_ingest.sources.repo import repo_folders
from vocabdb_ingest.sources.selection import files_by_folder, should_be_vocabulary

_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "__MACOSX")


def printable(name: str) -> str:
    """Return a file `name` as valid text, with any bytes that are not UTF-8 written as backslash escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def folders_at(path: Path) -> Iterator[Folder]:
    """Yield a `Folder` for each directory at or under `path` that has files. A file's path yields its parent's files.

    A subfolder is named by its relative path, and `path` itself by its base name.
    """
    path = Path(os.path.abspath(path))  # not resolve(): a cache's links lead to nameless blobs
    if not path.is_dir():
        files = files_by_folder(walk(path.parent, recursive=False)).get("", [])
        name = printable(path.name)
        files = [file for file in files if file.name != name] + [LocalFile.at(path, name)]
        stands_for_folder = name == MODELFILE and any(should_be_vocabulary(file.name) for file in files)
        named = None if stands_for_folder else name
        yield Folder(name, _provenance(path, files), tuple(files), named=named, tree=partial(walk, path.parent))
        return
    errors: list[OSError] = []
    for relative, files in files_by_folder(walk(path, report=errors.append)).items():
        name = relative or printable(path.name)
        yield Folder(
            name,
            _provenance(path / relative, files),
            tuple(files),
            subfolder=relative,
            tree=partial(walk, path / relative),
        )
    for error in errors:
        relative = printable(Path(error.filename).relative_to(path).as_posix()).removeprefix(".")
        message = f"the folder cannot be listed ({error.strerror}); check its permissions"
        provenance = Provenance("path", printable(error.filename))
        yield Folder(relative or printable(path.name), provenance, (), subfolder=relative, error=message)


def walk(root: Path, recursive: bool = True, report: Callable[[OSError], None] | None = None) -> Iterator[LocalFile]:
    """Yield the files under `root`, named by their relative paths. Links to folders are followed, except loops."""
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=report):
        if os.path.islink(folder) and _is_loop(Path(folder), root):
            subfolders.clear()
            continue
        subfolders[:] = [
            name for name in subfolders if not is_skipped_folder(name) if recursive or name in SIDE_FOLDERS
        ]
        prefix = Path(folder).relative_to(root)
        for name in names:
            yield LocalFile.at(Path(folder, name), printable((prefix / name).as_posix()))


def is_skipped_folder(name: str) -> bool:
    return name.startswith(".") or name in _SKIPPED_FOLDERS


def _is_loop(link: Path, root: Path) -> bool:
    target = link.resolve()
    return link != root and any(parent.resolve() == target for parent in link.parents)


def _provenance(path: Path, files: list[SourceFile]) -> Provenance:
    times = [file.path.stat().st_mtime for file in files if isinstance(file, LocalFile) and file.size]
    modified_at = datetime.fromtimestamp(max(times), UTC) if times else None
    return Provenance("path", printable(os.path.realpath(path) if path.is_dir() else str(path)), None, modified_at)


def hub_cache_root() -> Path:
    from huggingface_hub import constants

    # huggingface_hub reads the variable only when it is imported.
    return Path(os.environ.get("HF_HUB_CACHE") or constants.HF_HUB_CACHE).expanduser()


def cached_folders(root: Path) -> Iterator[Folder]:
    if not root.is_dir():
        raise SourceError("not-found", f"there is no Hugging Face cache at {root}; set HF_HUB_CACHE")
    for repo_folder in sorted(root.glob("models--*")):
        repo = repo_folder.name.removeprefix("models--").replace("--", "/")
        main = repo_folder / "refs" / "main"
        latest = main.read_text(errors="replace").strip() if main.is_file() else None
        snapshots = [path for path in repo_folder.glob("snapshots/*") if path.is_dir()]
        # The cache does not keep commit dates, so revisions go in the order in which they were fetched.
        snapshots.sort(key=lambda path: (path.name == latest, path.stat().st_mtime))
        for snapshot in snapshots:
            fetched_at = datetime.fromtimestamp(snapshot.stat().st_mtime, UTC)
            is_latest = snapshot is snapshots[-1]
            provenance = Provenance("hf-cache", f"hub:{repo}", snapshot.name, fetched_at, is_latest)
            yield from repo_folders(repo, walk(snapshot), provenance, is_partial=True)
