"""Turns the paths, Hub ids, local caches or demo models that are to be ingested into a list of `Job`s."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from vocabdb.errors import HubAccountError, InputError, SourceError
from vocabdb.hub import hub_folders, open_client, parse_repo
from vocabdb.ingest.results import Job
from vocabdb_data import EXAMPLES, starter_models
from vocabdb_ingest import (
    Folder,
    Provenance,
    cached_folders,
    folders_at,
    hub_cache_root,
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
    history: bool,
    hf_cache: bool,
    ollama: bool,
) -> list[tuple[str, list[Job]]]:
    """Return the jobs of one `ingest`, under the source or the option that asked for them."""
    client = cache(open_hub)
    jobs = [(os.fspath(source), jobs_for(source, name, client, history, notify)) for source in sources]
    if hf_cache:
        jobs.append(("--hf-cache", cache_jobs()))
    if ollama:
        jobs.append(("--ollama", ollama_jobs()))
    return jobs


def jobs_for(
    source: str | os.PathLike[str],
    name: str | None,
    client: "Callable[[], HubClient]",
    history: bool,
    notify: Callable[[str], None],
) -> list[Job]:
    text = printable(os.fspath(source))
    if text and os.path.lexists(source):
        return _path_jobs(Path(source), name)
    repo = parse_repo(text) if isinstance(source, str) else None
    if repo is None:
        return [_failing_job(text, SourceError("not-found", "there is no such file or folder; check the path"))]
    try:
        job = Job(text, partial(hub_folders, client(), *repo, history, name), is_named=name is not None)
    except SourceError as error:
        return [_failing_job(text, SourceError(error.reason, f"there is no such path, and {error}"))]
    notify(f"{text} is not a local path, so it is fetched from the Hub")
    return [job]


def _path_jobs(path: Path, name: str | None) -> list[Job]:
    jobs = []
    for folder in folders_at(path):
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
        return [folder_job(item.name, item) if isinstance(item, Folder) else _failing_job(*item) for item in found]
    except SourceError as error:
        return [_failing_job(flag, error)]


def folder_job(source: str, folder: Folder, is_named: bool = False) -> Job:
    return Job(source, lambda: [folder], is_named)


def _failing_job(source: str, error: InputError) -> Job:
    def fail() -> Iterable[Folder]:
        raise error

    return Job(source, fail)


EXAMPLE_PREFIX = "example/"
_PROBE_SECONDS = 4.0


def demo_jobs(offline: bool, spent: Counter[str], notify: Callable[[str], None]) -> list[Job]:
    jobs = []
    for folder in folders_at(EXAMPLES):
        name = EXAMPLE_PREFIX + folder.name
        # The origin is no path, so that the examples keep their names wherever vocabdb is installed.
        jobs.append(folder_job(name, replace(folder, name=name, provenance=Provenance("example", name))))
    return jobs + _starter_jobs(offline, spent, notify)


def _starter_jobs(offline: bool, spent: Counter[str], notify: Callable[[str], None]) -> list[Job]:
    from vocabdb_ingest import RetryPolicy

    repos = starter_models()
    try:
        open_client(offline, RetryPolicy(attempts=1, timeout=_PROBE_SECONDS), spent).api(f"models/{repos[0]}")
    except (SourceError, HubAccountError):
        notify("the Hub is out of reach, so the demo has only its built-in examples")
        return []
    notify(f"fetching the tokenizers of {', '.join(repos)} from the Hub")
    client = open_client(spent=spent)
    return [Job(repo, partial(hub_folders, client, repo, None)) for repo in repos]
