"""Turns the paths, packages, Hub ids and local caches that are to be ingested into a list of `Job`s."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from vocabdb.errors import InputError, SourceError
from vocabdb.hub import hub_folders, parse_repo
from vocabdb.ingest.results import Job
from vocabdb.wheels.fetching import Package
from vocabdb.wheels.folders import archive_folders, package_folders
from vocabdb_data.wheels import PACKAGE
from vocabdb_ingest import (
    Folder,
    cached_folders,
    folders_at,
    hub_cache_root,
    is_archive,
    ollama_folders,
    ollama_root,
    printable,
)

if TYPE_CHECKING:
    from vocabdb_ingest import HubClient


def named_jobs(
    sources: Sequence[str | os.PathLike[str]],
    name: str | None,
    open_hub: "Callable[[], HubClient]",
    notify: Callable[[str], None],
    *,
    offline: bool,
    history: bool,
    hf_cache: bool,
    ollama: bool,
) -> list[tuple[str, list[Job]]]:
    """Return the jobs of one `ingest`, under the source or the option that asked for them."""
    client = cache(open_hub)
    jobs = [
        (os.fspath(source), jobs_for(source, name, client, notify, offline=offline, history=history))
        for source in sources
    ]
    if hf_cache:
        jobs.append(("--hf-cache", cache_jobs()))
    if ollama:
        jobs.append(("--ollama", ollama_jobs()))
    return jobs


def jobs_for(
    source: str | os.PathLike[str],
    name: str | None,
    client: "Callable[[], HubClient]",
    notify: Callable[[str], None],
    *,
    offline: bool,
    history: bool,
) -> list[Job]:
    text = printable(os.fspath(source))
    try:
        if text and os.path.lexists(source):
            path = Path(source)
            return _tree_jobs(path, archive_folders(path) if is_archive(path) else folders_at(path), name)
        if isinstance(source, str) and text.startswith(PACKAGE):
            return _tree_jobs(Path(text), package_folders(Package.parse(text), offline, notify), name)
    except InputError as error:
        return [failing_job(text, error)]
    repo = parse_repo(text) if isinstance(source, str) else None
    if repo is None:
        return [failing_job(text, SourceError("not-found", "there is no such file or folder; check the path"))]
    try:
        job = Job(text, partial(hub_folders, client(), *repo, history, name), is_named=name is not None)
    except SourceError as error:
        return [failing_job(text, SourceError(error.reason, f"there is no such path, and {error}"))]
    notify(f"{text} is not a local path, so it is fetched from the Hub")
    return [job]


def _tree_jobs(path: Path, folders: Iterable[Folder], name: str | None) -> list[Job]:
    jobs = []
    for folder in folders:
        source = printable(str(path / folder.subfolder))
        if name is not None:
            folder = replace(folder, name=f"{name}/{folder.subfolder}" if folder.subfolder else name)
        jobs.append(folder_job(source, folder, is_named=name is not None))
    return jobs


def cache_jobs() -> list[Job]:
    return _local_store_jobs("--hf-cache", cached_folders(hub_cache_root()))


def ollama_jobs() -> list[Job]:
    return _local_store_jobs("--ollama", ollama_folders(ollama_root()))


def _local_store_jobs(flag: str, found: Iterator[Folder | tuple[str, InputError]]) -> list[Job]:
    try:
        return [folder_job(item.name, item) if isinstance(item, Folder) else failing_job(*item) for item in found]
    except SourceError as error:
        return [failing_job(flag, error)]


def folder_job(source: str, folder: Folder, is_named: bool = False) -> Job:
    return Job(source, lambda: [folder], is_named)


def failing_job(source: str, error: InputError) -> Job:
    def fail() -> Iterable[Folder]:
        raise error

    return Job(source, fail)
