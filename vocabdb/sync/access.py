"""A periodic check that the Hub repos in the database are still public.

Gating, hiding or deleting a repo does not change its modification date, so the listing of recent changes misses it.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from vocabdb.errors import SourceError
from vocabdb.hub import open_client
from vocabdb.ingest.run import metadata_of
from vocabdb.store.repo_metadata import RepoMetadata, refresh_revisions, repos_due_for_access, save_repo_metadata
from vocabdb.store.repos import ANY_SCOPE, PASSING_REASONS, Repo, repos_named, save_repos
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer
from vocabdb.sync import listing
from vocabdb.sync.scope import Scope
from vocabdb_ingest import HubClient, repo_commit

_DUE_IN_SYNC = timedelta(days=3)
_DUE_IN_PUBLISH = timedelta(days=1)
_MOST_ASKED = 3000  # with more repos due, paging through the Hub's whole listing takes fewer requests
_BATCH = 100
_LISTED_BATCH = 20_000
_MOST_FAULTS = 3


def sync_cutoffs() -> tuple[datetime, datetime]:
    """Return the times before which `sync` takes a confirmation for too old: its own, and one from a snapshot."""
    return now() - _DUE_IN_SYNC, now() - 2 * _DUE_IN_SYNC


def confirm_for_publishing(writer: Writer, offline: bool) -> datetime:
    """Ask the Hub about each repo that was last confirmed over a day ago, and return that time of a day ago.

    If the Hub cannot be asked, the repos stay unconfirmed, and `publish` refuses them.
    """
    cutoff = now() - _DUE_IN_PUBLISH
    if repos_due_for_access(writer.reader, cutoff, cutoff):
        with suppress(SourceError):
            confirm_access(writer, open_client(offline), cutoff, cutoff, ANY_SCOPE)
    return cutoff


def confirm_access(writer: Writer, client: HubClient, due: datetime, late: datetime, scope_key: str) -> None:
    """Refresh the Hub metadata, such as whether a repo is public, of the stored repos that are due for a check.

    A repo that is gone or renamed is also queued, so that `sync` reports it. `writer` must have no uncommitted rows.
    """
    names = repos_due_for_access(writer.reader, due, late)
    if len(names) > _MOST_ASKED:
        with suppress(SourceError):  # a mirror may refuse to list
            _look_in_listing(writer, client, set(names))
        names = repos_due_for_access(writer.reader, due, late)
    remaining = iter(names)
    while batch := list(islice(remaining, _BATCH)):
        if not _ask_each(writer, client, batch, scope_key):
            return


def _look_in_listing(writer: Writer, client: HubClient, due: set[str]) -> None:
    owners = {name.partition("/")[0] for name in due}
    seen: dict[str, RepoMetadata] = {}
    try:
        for page in listing.commit_pages(client, Scope(author=owners.pop() if len(owners) == 1 else None)):
            seen |= {entry["id"]: listing.metadata_in(entry) for entry in page if entry.get("id") in due}
            if len(seen) >= _LISTED_BATCH:
                _save(writer, seen)
            client.sleep(0)
    finally:
        _save(writer, seen)


def _ask_each(writer: Writer, client: HubClient, names: Iterable[str], scope_key: str) -> bool:
    """Request the status of each repo in `names` from the Hub; return False if the Hub has stopped answering.

    Repos that were not reached stay due for a check.
    """
    seen: dict[str, RepoMetadata] = {}
    changed = []
    faults = 0
    try:
        for name in names:
            client.sleep(0)
            try:
                if not _is_in_place(client, name, seen):
                    changed.append(name)
            except SourceError:
                faults += 1
                if faults >= _MOST_FAULTS:
                    return False
    finally:
        known = {repo.repo: repo for repo in repos_named(writer.reader, changed)}
        save_repos(writer, (known.get(name, Repo(name, sha="")).requeued().in_scope(scope_key) for name in changed))
        _save(writer, seen)
    return True


def _is_in_place(client: HubClient, name: str, seen: dict[str, RepoMetadata]) -> bool:
    """Ask the Hub about one repo, put its answer into `seen`, and return whether the repo is still under that name."""
    try:
        found = repo_commit(client, name)
    except SourceError as error:
        if error.reason in PASSING_REASONS:
            raise
        seen[name] = RepoMetadata(name, error.reason if error.reason in ("gated", "disabled") else "deleted")
        return False
    seen[name] = RepoMetadata(name, found.provenance.access)  # an old name leads to the renamed repo
    seen[found.repo] = metadata_of(found.provenance)
    return found.repo == name


def _save(writer: Writer, seen: dict[str, RepoMetadata]) -> None:
    save_repo_metadata(writer, seen.values())
    seen.clear()
    writer.commit()
    refresh_revisions(writer)
