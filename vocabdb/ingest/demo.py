"""Gathers what `demo` stores: the built-in examples, a few Hub models, and the releases in their makers' wheels."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from threading import Event

from vocabdb.disk.scratch import cleanup_on_termination
from vocabdb.errors import HubAccountError, SourceError
from vocabdb.hub import hub_folders, is_offline, open_client
from vocabdb.ingest.jobs import failing_job, folder_job
from vocabdb.ingest.results import Job
from vocabdb.progress import Progress
from vocabdb.wheels.fetching import WRONG_HASH, Package, cache_folder, fetch, is_cached
from vocabdb.wheels.folders import archive_folders
from vocabdb_data import EXAMPLES, starter_models
from vocabdb_data.wheels import PACKAGE, KnownWheel, known_wheels
from vocabdb_ingest import Provenance, RetryPolicy, folders_at

_PROBE_SECONDS = 4.0


def demo_jobs(
    offline: bool, spent: Counter[str], notify: Callable[[str], None], progress: Progress | None
) -> list[Job]:
    """Return the demo's jobs, without those of the Hub or of a wheel that is out of reach."""
    if offline or is_offline():
        notify("in offline mode the Hub is out of reach and no wheel is fetched, so the demo has only its examples")
        return _example_jobs()
    with cleanup_on_termination(), ThreadPoolExecutor(1) as pool:
        probe = pool.submit(_hub_answers, spent)  # with no network, its wait and pip's are then one
        wheel_jobs = _wheel_jobs(notify, progress)
    if not probe.result():
        notify("the Hub is out of reach, so the demo goes on without its models")
        return _example_jobs() + wheel_jobs
    repos = starter_models()
    notify(f"asking the Hub for the tokenizers of {', '.join(repos)}")
    client = open_client(spent=spent)
    return _example_jobs() + [Job(repo, partial(hub_folders, client, repo, None)) for repo in repos] + wheel_jobs


def _example_jobs() -> list[Job]:
    jobs = []
    for folder in folders_at(EXAMPLES):
        name = f"example/{folder.name}"
        # The origin is no path, so that the examples keep their names wherever vocabdb is installed.
        jobs.append(folder_job(name, replace(folder, name=name, provenance=Provenance("example", name))))
    return jobs


def _hub_answers(spent: Counter[str]) -> bool:
    try:
        open_client(False, RetryPolicy(attempts=1, timeout=_PROBE_SECONDS), spent).api(f"models/{starter_models()[0]}")
    except (SourceError, HubAccountError):
        return False
    return True


def _wheel_jobs(notify: Callable[[str], None], progress: Progress | None) -> list[Job]:
    """Return a job for each release in the wheels that could be had. Only a wrong hash counts as a failure."""
    wheels = {Package(wheel.package, wheel.version): wheel for wheel in known_wheels()}
    wanted = {package: wheel for package, wheel in wheels.items() if not is_cached(package, wheel.sha256)}
    errors = _fetch_all(wanted, notify, progress) if wanted else {}
    jobs = []
    unreached = []
    for package in wheels:
        if package not in errors:
            jobs += [folder_job(folder.name, folder) for folder in archive_folders(package.wheel)]
        elif errors[package].reason == WRONG_HASH:
            jobs.append(failing_job(f"{PACKAGE}{package}", errors[package]))
        else:
            unreached.append(package)
    if unreached:
        names = ", ".join(package.name for package in unreached)
        notify(f"the demo goes on without {names}")
        notify(f"{unreached[0]}: {errors[unreached[0]]}")
    return jobs


def _fetch_all(
    wheels: dict[Package, KnownWheel], notify: Callable[[str], None], progress: Progress | None
) -> dict[Package, SourceError]:
    """Fetch all the `wheels` at once, and return the error of each that failed."""
    megabytes = sum(wheel.size for wheel in wheels.values()) / 1e6
    notify(f"fetching {megabytes:.1f} MB of wheels with pip, into {cache_folder()}: {', '.join(map(str, wheels))}")
    errors = {}
    if progress is not None:
        progress(0, len(wheels), "fetching wheels")
    stop = Event()
    with ThreadPoolExecutor(len(wheels)) as pool, ExitStack() as ending:
        ending.callback(stop.set)  # or Ctrl-C would wait for the downloads
        fetch_once = partial(fetch, tries_once=True, stop=stop)
        fetches = {pool.submit(fetch_once, package, wheel.sha256): package for package, wheel in wheels.items()}
        for done, future in enumerate(as_completed(fetches), 1):
            try:
                future.result()
            except SourceError as error:
                errors[fetches[future]] = error
            if progress is not None:
                progress(done, len(wheels), f"fetching wheels: {fetches[future]}")
    return errors
