"""Reads and writes manifest.json, which lists the store's current Parquet files and its format version.

It is the one file that a commit replaces.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vocabdb.errors import StoreError, UsageError
from vocabdb.store.migrations.tables import FORMAT_VERSION, has_checksum
from vocabdb.store.tables import TABLES

MANIFEST_NAME = "manifest.json"
# The folder may hold the user's own files too, so these names start with `vocabdb-`.
COPY_NAME = "vocabdb-manifest.bak"
_DRAFT_NAME = "vocabdb-manifest.new"
ASIDE_FOLDER = "vocabdb-damaged"
DATA_FOLDER = "data"
UNINDEXED = "unindexed"  # in the state: the size of each vocabulary that `token_index` lacks as yet, by its hash
_DATA_FILE = re.compile(rf"({'|'.join(TABLES)})-[0-9a-f]{{16}}\.parquet")


class ManifestLostError(StoreError):
    """The folder holds a store's Parquet files, but the manifest.json that lists them is missing or damaged."""


@dataclass(frozen=True)
class DataFile:
    """One Parquet file of the store, as manifest.json lists it."""

    name: str
    rows: int
    size: int
    sha256: str
    is_compacted: bool = False
    format_version: int = FORMAT_VERSION


@dataclass
class Manifest:
    """The content of manifest.json: the current Parquet files of each table, and the store's counters."""

    generation: int = 0
    next_row_id: int = 1
    next_run: int = 1
    tables: dict[str, list[DataFile]] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # the nightly job's watermarks

    def files(self, table: str) -> list[DataFile]:
        return self.tables.get(table, [])

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.files(table))

    def all_files(self) -> list[DataFile]:
        return [file for files in self.tables.values() for file in files]


def table_of(name: str) -> str | None:
    """Return the table that the Parquet file `name` belongs to, or None if the store gives no file such a name."""
    match = _DATA_FILE.fullmatch(name)
    return match[1] if match else None


def own_files(root: Path) -> list[Path]:
    """Return the paths of all the store's Parquet files, in use or not. Other files in the folder are the user's."""
    return sorted(path for path in (root / DATA_FOLDER).glob("*.parquet") if table_of(path.name))


def require_foreign(output: Path, root: Path) -> Path:
    """Return `output`, or raise UsageError if writing to it would overwrite a file of the store at `root`."""
    real = Path(os.path.realpath(output))
    is_data = real.parent == Path(os.path.realpath(root / DATA_FOLDER)) and table_of(real.name)
    if is_data or real in (root / MANIFEST_NAME, root / COPY_NAME):
        raise UsageError(f"{output} is a file of the database; name another file to write")
    return output


def read_manifest(root: Path, name: str = MANIFEST_NAME) -> Manifest:
    """Read the store's list of current files from manifest.json. A folder with no commit yet gives an empty list."""
    path = root / name
    try:
        return _parse(path.read_bytes(), root)
    except FileNotFoundError:
        if not own_files(root):
            return Manifest()
        if path.exists():  # the first writer has made both just now
            return read_manifest(root, name)
        raise ManifestLostError(f"{root} has data files but no {name}; run `vocabdb verify --repair`") from None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}; --db names the database's folder") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        if own_files(root):
            raise ManifestLostError(f"{path} is damaged; run `vocabdb verify --repair`") from error
        raise StoreError(f"{path} is damaged, or is not vocabdb's; name another --db") from error


def _parse(content: bytes, root: Path) -> Manifest:
    document = json.loads(content)
    version = document.pop("format_version")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{root} has store format {version}, and this vocabdb reads up to {FORMAT_VERSION}; upgrade vocabdb"
        )
    if has_checksum(version) and document.pop("checksum") != checksum(document):
        raise ValueError("wrong checksum")
    listed = document.pop("tables").items()
    tables = {name: [DataFile(**{"format_version": version} | file) for file in files] for name, files in listed}
    if any(table_of(file.name) != name for name, files in tables.items() for file in files):
        raise ValueError("a foreign file name")
    return Manifest(tables=tables, **document)


def checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, default=vars, sort_keys=True).encode()).hexdigest()


def write_manifest(root: Path, manifest: Manifest) -> None:
    """Replace the store's manifest.json atomically: after a crash the folder holds either the old one or the new."""
    document = {"format_version": FORMAT_VERSION, "checksum": checksum(vars(manifest)), **vars(manifest)}
    text = json.dumps(document, default=vars, indent=1)
    draft = root / _DRAFT_NAME
    draft.write_text(text, encoding="utf-8")
    for path in (draft, root / DATA_FOLDER):
        sync_to_disk(path)
    # The backup is written first, so it is never older than the manifest. If a crash tears it, its checksum says so.
    (root / COPY_NAME).write_text(text, encoding="utf-8")
    draft.replace(root / MANIFEST_NAME)
    sync_to_disk(root)


def sync_to_disk(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder, and journals its entries itself
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


UNREADABLE = "unreadable"


class DamagedError(StoreError):
    """Stored data is damaged: a file, or a model's data within one, does not match its hash."""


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
