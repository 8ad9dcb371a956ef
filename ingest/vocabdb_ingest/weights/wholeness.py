"""The check that the checkpoints in a local folder are whole, from their headers and sizes."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from vocabdb_ingest.errors import InputError, cut_off
from vocabdb_ingest.model.records import Problem
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.sources.selection import weight_files
from vocabdb_ingest.weights import ADAPTER_WEIGHTS, safetensors, shards_in


def broken_weights(files: Sequence[SourceFile]) -> Iterator[Problem]:
    """Yield a Problem for each checkpoint among a folder's local `files` that is cut off, and for a missing shard.

    A folder with no shard at all, or with Git LFS pointers, was fetched without its weights on purpose.
    """
    local = [file for file in files if not file.is_remote]
    weights = {file.name: file for file in (*weight_files(local), *(f for f in local if f.name in ADAPTER_WEIGHTS))}
    for file in weights.values():
        try:
            _require_whole(file)
        except InputError as error:
            if error.reason == "cut-off":
                yield Problem(file.name, error.reason, error.message)
        except OSError:  # a broken link is as good as no weights
            continue
    for index in (file for file in weights.values() if file.name.endswith(".index.json")):
        with suppress(InputError, OSError):
            shards = {*shards_in(index).values()}
            missing = sorted(shards - {file.name for file in local})
            if missing and len(missing) < len(shards):
                yield Problem(missing[0], "absent", "this shard of the checkpoint is missing; download it too")


def _require_whole(file: SourceFile) -> None:
    if file.name.endswith(".safetensors") and file.size <= 8:
        raise cut_off(f"it has {file.size} bytes")
    with file.open() as stream:
        head = stream.read(16)
        stream.seek(0)
        if safetensors.recognises(head) and file.size < (needed := safetensors.stated_size(stream)):
            raise cut_off(f"it has {file.size:,} bytes, and its tensors end at {needed:,}")
        if head.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(stream):
            raise cut_off("the end of its zip archive is missing")
