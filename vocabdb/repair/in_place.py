"""`fix --in-place`, which replaces all the changed files or none, and `fix --undo`, which takes that back.

A run first writes the new files to a scratch folder, then a journal, then the backup, and only then replaces anything.
So wherever it is killed, the journal and the files themselves say what is left to undo.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from vocabdb.disk.backups import BACKUPS, backups_in, cache_holding, digest_of, keep, new_backup
from vocabdb.disk.scratch import replacing, uninterrupted
from vocabdb.errors import UsageError
from vocabdb.repair.destination import NewFile, staged
from vocabdb.repair.results import Undone
from vocabdb.store.manifest import sync_to_disk
from vocabdb.text import listed
from vocabdb_ingest import Model

_LINK = "link to "


class _Change(msgspec.Struct, frozen=True):
    """What one file was and became, each as `_state_of` gives it."""

    old: str | None
    new: str | None


class _Journal(msgspec.Struct, frozen=True):
    """The record of one run, which lies beside its backup folder as NAME.json."""

    started: float
    scratch: str
    model_files: list[str]
    changes: dict[str, _Change]


def own_folder(model: Model) -> Path:
    """Return the model's folder for `--in-place`; raise UsageError if it has none, or if it lies in a shared cache."""
    if model.folder is None:
        kind = "a stored name" if model.stored else "a Hub repo"
        raise UsageError(f"{model.name} is {kind}, and --in-place changes a folder; name its path, or use --into")
    if cache := cache_holding(model.folder):
        raise UsageError(f"{model.name} lies in {cache}, whose files are shared and named by their hashes; use --into")
    return model.folder


def replace_files(
    folder: Path, files: Mapping[str, NewFile], model_files: Iterable[str], require_unchanged: Callable[[], None]
) -> Path:
    """Write `files` into `folder`, all or none, and return the backup folder. `model_files` name the model's files.

    A symbolic link is itself replaced; its target is left untouched.
    """
    _remove_scratch(folder)
    try:
        with staged(files, backups_in(folder)) as new:
            changes = {name: _Change(_state_of(folder / name), _state_of(new / name)) for name in files}
            require_unchanged()
            with uninterrupted():
                backup = new_backup(folder)
                journal = _Journal(time.time(), new.parent.name, [*model_files], changes)
                try:
                    _replace(folder, new, backup, journal)
                except BaseException:
                    _take_back(folder, backup, journal)
                    raise
    finally:
        _remove_if_unused(folder)
    return backup


def _replace(folder: Path, new: Path, backup: Path, journal: _Journal) -> None:
    with replacing(_journal_path(backup), "wb") as stream:
        stream.write(msgspec.json.encode(journal))
        stream.flush()
        os.fsync(stream.fileno())
    for name, change in journal.changes.items():
        if change.old is not None:
            _copy_ownership(folder / name, new / name)
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            keep(folder / name, backup / name)
    sync_to_disk(backup)
    sync_to_disk(backup.parent)
    for name in journal.changes:
        (new / name).replace(folder / name)
    sync_to_disk(folder)


def undo(target: Path) -> Undone:
    """Take back the latest `fix --in-place` of the folder or the file `target`, whether it finished or was killed."""
    if not os.path.lexists(target):
        raise UsageError(f"there is no file or folder named {target}; --undo takes the path that --in-place was given")
    folder = target if target.is_dir() else target.parent
    journals = _journals_in(folder)
    unfinished = _remove_scratch(folder)
    if unfinished and unfinished.isdisjoint(journal.scratch for journal in journals.values()):
        _remove_if_unused(folder)  # it was killed before it changed anything, and an earlier repair must stay
        return Undone(str(folder))
    own = [backup for backup, journal in journals.items() if target == folder or target.name in journal.model_files]
    if not own:
        raise UsageError(f"{target} has no repair to undo; `fix --in-place` keeps its records in {folder / BACKUPS}")
    backup = max(own, key=lambda each: journals[each].started)
    _require_undoable(folder, backup, journals[backup])
    with uninterrupted():
        undone = _take_back(folder, backup, journals[backup])
        _remove_if_unused(folder)
    return undone


def _journals_in(folder: Path) -> dict[Path, _Journal]:
    """Return the journal of each run that is not yet undone, by its backup folder."""
    journals = {}
    for path in (folder / BACKUPS).glob("*.json"):
        try:
            journals[path.with_suffix("")] = msgspec.json.decode(path.read_bytes(), type=_Journal)
        except (msgspec.DecodeError, RecursionError) as error:
            raise UsageError(f"{path} is damaged ({error}); move the backup beside it back, and delete it") from None
    return journals


def _require_undoable(folder: Path, backup: Path, journal: _Journal) -> None:
    """Raise UsageError if undoing would lose a later edit, or if the backup is not whole.

    The journal may have come with a stranger's model, so it must name nothing outside the folder.
    """
    changed = []
    for name, change in journal.changes.items():
        for root in (folder, backup):
            if not (root / name).parent.resolve().is_relative_to(folder.resolve()) or ".." in Path(name).parts:
                raise UsageError(f"{_journal_path(backup)} leads outside {folder}, so nothing was undone; delete it")
        state = _state_of(folder / name)
        if state == change.old:
            continue
        if state not in (change.new, None):
            changed.append(name)
        elif change.old and not change.old.startswith(_LINK) and _state_of(backup / name) != change.old:
            raise UsageError(f"{backup / name} is missing or changed, so nothing was undone; restore it first")
    if changed:
        raise UsageError(
            f"{listed(changed)} changed after the repair, so nothing was undone; "
            f"move {'them' if changed[1:] else 'it'} out of {folder}, and run this again"
        )


def _take_back(folder: Path, backup: Path, journal: _Journal) -> Undone:
    restored, removed = [], []
    for name, change in journal.changes.items():
        if _state_of(folder / name) == change.old:
            continue
        if change.old is None:
            (folder / name).unlink()
            removed.append(name)
            continue
        if change.old.startswith(_LINK):  # the backup's link is absolute, and the old one may not have been
            (backup / name).unlink(missing_ok=True)
            (backup / name).symlink_to(change.old.removeprefix(_LINK))
        (backup / name).replace(folder / name)
        restored.append(name)
    sync_to_disk(folder)
    shutil.rmtree(backup, ignore_errors=True)
    _journal_path(backup).unlink(missing_ok=True)
    return Undone(str(folder), restored, removed)


def _journal_path(backup: Path) -> Path:
    return backup.with_name(f"{backup.name}.json")


def _state_of(path: Path) -> str | None:
    """Return a file's hash, a link's target, or None if nothing is at `path`."""
    if path.is_symlink():
        return _LINK + os.readlink(path)
    return digest_of(path) if path.exists() else None


def _copy_ownership(old: Path, new: Path) -> None:
    status = old.stat()
    with suppress(PermissionError, AttributeError):  # only root gives a file away, and Windows has no chown
        os.chown(new, status.st_uid, status.st_gid)
    shutil.copymode(old, new)


def _remove_scratch(folder: Path) -> set[str]:
    """Remove the scratch folders that a killed run left, and return their names."""
    left = [*(folder / BACKUPS).glob(".vocabdb-*.part")]
    for scratch in left:
        shutil.rmtree(scratch, ignore_errors=True)
    return {scratch.name for scratch in left}


def _remove_if_unused(folder: Path) -> None:
    """Remove the place for backups, and the folders above it, if they hold nothing."""
    backups = folder / BACKUPS
    with suppress(OSError):
        for backup in backups.iterdir():
            if backup.is_dir() and not _journal_path(backup).exists() and not any(backup.iterdir()):
                backup.rmdir()
        if {path.name for path in backups.iterdir()} <= {".gitignore"}:
            shutil.rmtree(backups)
            for parent in BACKUPS.parents[:-1]:
                (folder / parent).rmdir()
