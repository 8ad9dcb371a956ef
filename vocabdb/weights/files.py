"""Finding a model's weights on disk, and the number of rows in their embedding."""

import os
from collections.abc import Sequence
from pathlib import Path

from vocabdb.errors import InputError, UsageError
from vocabdb.targets import Resolver, files_at_hand
from vocabdb_ingest import (
    LocalFile,
    Model,
    SourceFile,
    find_embedding_rows,
    read_embedding_rows,
    walk,
    weight_files,
)


def has_weights_on_disk(model: Model, resolver: Resolver) -> bool:
    """Return whether the model's weights are on local disk, as a checkpoint in its folder or as a GGUF's tensors."""
    files = files_at_hand(model, resolver)
    return any(not each.is_remote for each in weight_files(files)) or any(
        file.details.embedding_rows and file.details.least_size and not any(each.is_remote for each in files)
        for file in model.model_files.files
        if files and file.is_primary
    )


def paired_rows(weights: str | os.PathLike[str] | None, rows: int | None) -> tuple[int, str] | None:
    """Return the embedding's row count from `--weights` or `--rows`, and the file or option that gave the count.

    The result is None if the user gave neither option.
    """
    if weights is not None and rows is not None:
        raise UsageError("give either --weights or --rows")
    if weights is not None:
        return _rows_in(Path(weights))
    return None if rows is None else (rows, "--rows")


def _rows_in(path: Path) -> tuple[int, str]:
    """Return the embedding's row count and the name of its file. `path` is a checkpoint, a shard index or a folder."""
    try:
        if path.is_dir() or path.name.endswith(".index.json"):
            files = weight_files(list(walk(path if path.is_dir() else path.parent, recursive=False)))
            found = find_embedding_rows(files, lambda file, measure: measure())
        else:
            with LocalFile.at(path).open() as stream:
                rows = read_embedding_rows(stream)
            found = (rows, path.name) if rows else None
    except OSError as error:
        raise InputError("unreadable", f"{path}: {error.strerror}; check the path") from error
    except InputError as error:
        raise InputError(error.reason, f"{path}: {error}") from error
    if found is None:
        raise UsageError(f"{path}: no embedding was found there; name the shard that has it, or give --rows")
    return found


def files_at(path: Path) -> list[SourceFile]:
    """Return the weight files that `path` stands for: one checkpoint, or the shards of an index file or a folder."""
    if not (path.is_dir() or path.name.endswith(".index.json")):
        return [LocalFile.at(path)]
    beside: list[SourceFile] = [*walk(path if path.is_dir() else path.parent, recursive=False)]
    if path.is_dir():
        return checkpoint_among(beside)
    return [LocalFile.at(path), *(file for file in beside if not file.name.endswith(".index.json"))]


def checkpoint_among(files: Sequence[SourceFile], gguf: str = "") -> list[SourceFile]:
    ggufs = [file for file in files if file.name.endswith(".gguf") and "mmproj" not in file.name]
    gguf = gguf or ("" if weight_files(files) else min((file.name for file in ggufs), default=""))
    stem = gguf.partition("-00001-of-")[0] + "-0"
    return (
        [f for f in files if f.name == gguf or (f in ggufs and f.name.startswith(stem))]
        if gguf
        else weight_files(files)
    )
