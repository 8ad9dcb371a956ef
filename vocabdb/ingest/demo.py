"""What `vocabdb demo` stores."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vocabdb.errors import HubAccountError, SourceError
from vocabdb.hub import hub_folders, open_client
from vocabdb.ingest.jobs import folder_job
from vocabdb.ingest.results import Job
from vocabdb_data import EXAMPLES, starter_models
from vocabdb_ingest import Provenance, folders_at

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
    from vocabdb_ingest import Patience

    repos = starter_models()
    try:
        open_client(offline, Patience(attempts=1, timeout=_PROBE_SECONDS), spent).api(f"models/{repos[0]}")
    except (SourceError, HubAccountError):
        notify("the Hub is out of reach, so the demo has only its built-in examples")
        return []
    notify(f"fetching the tokenizers of {', '.join(repos)} from the Hub")
    client = open_client(spent=spent)
    return [Job(repo, partial(hub_folders, client, repo, None)) for repo in repos]
