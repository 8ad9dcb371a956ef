"""The check of the store's files against their hashes before a read, since DuckDB ignores Parquet's checksums."""

import os
from collections.abc import Iterable
from pathlib import Path

from vocabdb.store.manifest import DATA_FOLDER, DataFile, Manifest, require_intact

QUERY_BYTES = 100_000_000  # the most that one query hashes
NIGHT_BYTES = 250_000_000  # the least that one `sync` hashes
_NIGHTS_A_ROUND = 30
_LAST_VERIFIED = "last_verified"


class Verified:
    """The files of a store that one reader has found intact. A file is hashed again only if it has been touched."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamps: dict[str, tuple[int, int]] = {}

    def require(self, manifest: Manifest, tables: Iterable[str]) -> None:
        """Raise DamagedError if a file of `tables` is damaged. The smallest tables go first, up to QUERY_BYTES."""
        total = 0
        for files in sorted(map(manifest.files, tables), key=_size_of):
            total += _size_of(files)
            if total > QUERY_BYTES:
                return
            for file in files:
                self._require(file)

    def _require(self, file: DataFile) -> None:
        try:
            status = os.stat(os.path.join(self._root, DATA_FOLDER, file.name))
            stamp = (status.st_size, status.st_mtime_ns)
        except OSError:
            stamp = (-1, -1)
        if self._stamps.get(file.name) != stamp:
            require_intact(self._root, [file])
            self._stamps[file.name] = stamp


def _size_of(files: Iterable[DataFile]) -> int:
    return sum(file.size for file in files)


def verify_in_turn(root: Path, manifest: Manifest) -> None:
    """Hash the next share of the store's files, and note in `manifest` where the following call goes on.

    A damaged file raises DamagedError, and is the first to be tried again.
    """
    last = manifest.state.get(_LAST_VERIFIED, "")
    files = sorted(manifest.all_files(), key=lambda file: (file.name <= last, file.name))
    budget = max(NIGHT_BYTES, _size_of(files) // _NIGHTS_A_ROUND)
    for file in files:
        require_intact(root, [file])
        manifest.state[_LAST_VERIFIED] = file.name
        budget -= file.size
        if budget <= 0:
            return
