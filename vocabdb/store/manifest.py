"""The one file that a commit replaces. It names the format version and every live data file."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vocabdb.errors import StoreError

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
DATA_FOLDER = "data"


@dataclass(frozen=True)
class DataFile:
    name: str
    rows: int
    size: int
    sha256: str
    is_compacted: bool = False


@dataclass
class Manifest:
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


def read_manifest(root: Path) -> Manifest:
    """An empty manifest for a folder that has had no commit."""
    path = root / MANIFEST_NAME
    try:
        document = json.loads(path.read_bytes())
        version = document.pop("format_version")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{root} has store format {version}, and this vocabdb reads up to {FORMAT_VERSION}; upgrade vocabdb"
            )
        tables = {name: [DataFile(**file) for file in files] for name, files in document.pop("tables").items()}
        return Manifest(tables=tables, **document)
    except FileNotFoundError:
        return Manifest()
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}; --db names the database's folder") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise StoreError(
            f"{path} is damaged, or is not vocabdb's; restore it from a backup, or name another --db"
        ) from error


def write_manifest(root: Path, manifest: Manifest) -> None:
    """Atomic and durable: after a crash the folder holds either the old manifest or the new."""
    document = {"format_version": FORMAT_VERSION, **vars(manifest)}
    draft = root / f"{MANIFEST_NAME}.new"
    draft.write_text(json.dumps(document, default=vars, indent=1), encoding="utf-8")
    for path in (draft, root / DATA_FOLDER):
        sync_to_disk(path)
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
