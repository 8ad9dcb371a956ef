"""A temporary copy of a store, which can be written to while the store itself stays as it is."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocabdb.disk.scratch import scratch_folder
from vocabdb.store.manifest import DATA_FOLDER, read_manifest, write_manifest


@contextmanager
def scratch_copy(root: Path) -> Iterator[Path]:
    """Yield the folder of a copy of the store at `root`, and remove it afterwards.

    Parquet files never change, so the copy links to them. For that it lies in `root`, if it may.
    """
    manifest = read_manifest(root)
    files = manifest.all_files()
    with scratch_folder(root if files and os.access(root, os.W_OK) else None) as folder:
        (folder / DATA_FOLDER).mkdir()
        for file in files:
            _link_or_copy(root / DATA_FOLDER / file.name, folder / DATA_FOLDER / file.name)
        write_manifest(folder, manifest)
        yield folder


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
