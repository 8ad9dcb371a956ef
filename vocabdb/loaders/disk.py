"""Helpers that put a stored or Hub model's files into a folder on disk, so that a real loader can open them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from vocabdb.loaders.protocol import Loader
from vocabdb.output.files import extend_with_hole
from vocabdb.output.scratch import scratch_folder
from vocabdb.targets import Model, Resolver
from vocabdb_ingest import fetch_folder


def folder_of(model: Model) -> Path:
    if model.folder is None:
        raise LookupError("a real loader was given a model that `on_disk` has not laid out")
    return model.folder.absolute()


@contextmanager
def on_disk(model: Model, loaders: Sequence[Loader | None], resolver: Resolver) -> Iterator[Model]:
    """Yield `model` with its files on disk in `model.folder` if any of `loaders` needs that, and otherwise unchanged.

    The files of a stored or a Hub model are fetched into a temporary folder, from the path or repo that they came from.
    """
    if model.folder is not None or not any(each and each.needs_files and each.reads(model) for each in loaders):
        yield model
        return
    folder = resolver.source_of(model)
    with scratch_folder() as scratch:
        for file in fetch_folder(folder).files:
            path = scratch / file.name
            if not path.resolve().is_relative_to(scratch.resolve()) or not isinstance(file.content, bytes):
                continue
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as stream:
                stream.write(file.content)
                extend_with_hole(stream, file.identity.size)  # of a GGUF only the header came; the tensors are a hole
        yield replace(model, folder=scratch)
