"""The check that the checkpoints in a local folder are whole, from their headers and sizes."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from vocabdb_ingest.errors import InputError, cut_off, malformed
from vocabdb_ingest.formats.text import refuse_stub
from vocabdb_ingest.limits import OVER_LIMIT
from vocabdb_ingest.model.records import Problem
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.sources.selection import weight_files
from vocabdb_ingest.weights import ADAPTER_WEIGHTS, safetensors, shards_in

_SHARD = re.compile(r"(.*-)\d{5}(-of-(00\d{3})\.\w+)")


def broken_weights(files: Sequence[SourceFile]) -> Iterator[Problem]:
    """Yield a Problem for each checkpoint among a folder's local `files` that is damaged, and for a missing shard.

    A folder with no shard at all, or with Git LFS pointers, was fetched without its weights on purpose.
    """
    local = [file for file in files if not file.is_remote]
    weights = {file.name: file for file in (*weight_files(local), *(f for f in local if f.name in ADAPTER_WEIGHTS))}
    for file in weights.values():
        try:
            _require_whole(file)
        except InputError as error:
            if error.reason not in ("lfs-pointer", OVER_LIMIT):
                yield Problem(file.name, error.reason, error.message)
        except OSError:  # a broken link is as good as no weights
            continue
    if missing := sorted(_shards_meant(weights) - {file.name for file in local}):
        yield Problem(missing[0], "absent", "this shard of the checkpoint is missing; download it too")


def _shards_meant(weights: Mapping[str, SourceFile]) -> set[str]:
    """Return the names of all the shards that go with those among `weights`, by their index or by their own names."""
    shards = set()
    for name, file in weights.items():
        if part := _SHARD.fullmatch(name):
            shards |= {f"{part[1]}{number:05}{part[2]}" for number in range(1, int(part[3]) + 1)}
        elif name.endswith(".index.json"):
            with suppress(InputError, OSError):
                listed = {*shards_in(file).values()}
                shards |= set() if listed.isdisjoint(weights) else listed
    # Some exporters count from 0.
    return set() if any("-00000-of-" in name for name in weights) else shards


def _require_whole(file: SourceFile) -> None:
    if file.name.endswith(".safetensors") and file.size <= 8:
        raise cut_off(f"it has {file.size} bytes")
    with file.open() as stream:
        head = stream.read(256)
        stream.seek(0)
        if file.name.endswith(".safetensors"):
            refuse_stub(head)
            if not safetensors.recognises(head):
                raise malformed("it does not start as a safetensors file does")
            if file.size != (needed := safetensors.stated_size(stream)):
                words = f"it has {file.size:,} bytes, and its tensors end at {needed:,}"
                raise cut_off(words) if file.size < needed else malformed(words)
        if head.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(stream):
            raise cut_off("the end of its zip archive is missing")
