"""Stores models that the user only wants to look at, in a temporary copy of the database."""

import os
from collections.abc import Sequence
from dataclasses import replace

from vocabdb.errors import TargetError
from vocabdb.ingest.commands import ingest
from vocabdb.ingest.jobs import folder_job
from vocabdb.ingest.run import Run
from vocabdb_ingest import Model

Address = tuple[str, str | None, str | None]


def store_guests(run: Run, models: Sequence[Model]) -> None:
    """Store those of `models` that are not stored, each under the name that `address_of` gives."""
    folders = {_guest_name(model): model.source for model in models if model.source and not model.stored}
    jobs = [(name, [folder_job(name, replace(folder, name=name), True)]) for name, folder in folders.items()]
    ingest(run, jobs, None)
    for name in folders:
        if name not in (*run.result.stored, *run.result.skipped):
            reason = run.result.failures[0].message if run.result.failures else "`vocabdb ingest` may say why"
            raise TargetError(f"{name} cannot be opened: {reason}")


def address_of(model: Model) -> Address:
    """Return the stored name, revision and file of `model`, with None for the latest revision and the primary file."""
    if model.stored is None:
        return _guest_name(model), None, None
    return model.stored["model"], None if model.stored["is_latest"] else model.stored["revision"], model.file


def _guest_name(model: Model) -> str:
    """Name a model as it was typed. A relative path starts with `./`, so that it cannot be taken for a stored model."""
    if model.folder is None or os.path.isabs(model.name):
        return model.name
    return os.path.abspath(model.name) if model.name.startswith(".") else f"./{model.name}"
