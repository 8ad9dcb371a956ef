"""Checking data files against the manifest, so that nothing copies damage and gives it a fresh hash."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from vocabdb.errors import StoreError
from vocabdb.store.manifest import DATA_FOLDER, DataFile

UNREADABLE = "unreadable"


class DamagedError(StoreError):
    """Stored content does not match its hash or its key."""


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def problem_of(root: Path, file: DataFile) -> str | None:
    try:
        return None if sha256_of(root / DATA_FOLDER / file.name) == file.sha256 else "damaged"
    except FileNotFoundError:
        return "missing"
    except OSError:
        return UNREADABLE


def require_intact(root: Path, files: Iterable[DataFile]) -> None:
    for file in files:
        if problem := problem_of(root, file):
            raise DamagedError(f"{root / DATA_FOLDER / file.name} is {problem}; run `vocabdb verify`")
