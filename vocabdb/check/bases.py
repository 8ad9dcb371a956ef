"""Finding the base model of an adapter or a fine-tune, and telling which of a model's files and weights are on disk."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vocabdb.errors import InputError, TargetError
from vocabdb.hub import is_repo_id
from vocabdb.targets import Resolver
from vocabdb_ingest import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    Model,
    ModelFiles,
    SideFiles,
    hub_cache_root,
)


def adapted_name(model_files: ModelFiles) -> str | None:
    name = SideFiles(model_files.files).document(ADAPTER_CONFIG).get("base_model_name_or_path")
    return name if isinstance(name, str) and name else None


def is_adapter(model_files: ModelFiles) -> bool:
    """Return whether the files are those of an adapter, such as a LoRA: adapter_config.json and no config.json.

    A folder that has both holds the merged model.
    """
    names = {file.name for file in model_files.files}
    return ADAPTER_CONFIG in names and MODEL_CONFIG not in names


def base_of(model: Model, resolver: Resolver) -> Model | None:
    """Return the base model that `model` was fine-tuned from, or None if it names none or the base is not found.

    A full model's base must be in the database. An adapter's may also be on disk or in the Hub's cache. Only for an
    adapter that is itself from the Hub is the Hub asked: the name in a local one may be a private path.
    """
    name = adapted_name(model.model_files)
    if name is None or not is_adapter(model.model_files):
        return resolver.stored(stored) if (stored := name or model.base_model) else None
    for folder in _folders_named(name, _folder_of(model)):
        with suppress(InputError, TargetError, OSError, ValueError):
            if (folder / MODEL_CONFIG).is_file():  # an untrusted config must not make us walk any folder
                return replace(resolver.with_vocabulary(folder), name=name)
    with suppress(InputError, TargetError):
        if stored_base := resolver.stored(name):
            return stored_base
        if is_repo_id(name) and _is_from_the_hub(model):
            return resolver.with_vocabulary(f"hub:{name}")
    return None


def _folders_named(name: str, own: Path | None) -> Iterator[Path]:
    """Yield the folders on disk that the base model's `name` may mean, for an adapter in the folder `own`."""
    if own:
        yield own / name
        yield Path(name)
    if is_repo_id(name):
        cached = hub_cache_root() / f"models--{name.replace('/', '--')}"
        with suppress(OSError, ValueError):
            yield cached / "snapshots" / (cached / "refs" / "main").read_text(encoding="ascii").strip()


def _is_from_the_hub(model: Model) -> bool:
    if model.stored:
        return bool(model.stored["source"] == "hub")
    return model.source is not None and model.source.provenance.source == "hub"


def _folder_of(model: Model) -> Path | None:
    is_from_disk = model.stored and model.stored["source"] == "path"
    return model.folder or (Path(model.stored["origin"]) if model.stored and is_from_disk else None)
