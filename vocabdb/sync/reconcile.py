"""Which Hub repos a sync puts in its queue: by its options, or with `--reconcile` by the Hub's full listing.

Examples are repos that were deleted, renamed or made public.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from vocabdb.store.reader import Reader
from vocabdb.store.repos import Repo, repos_named, repos_to_confirm, unlucky_repos, unstored_repos
from vocabdb.sync import listing
from vocabdb.sync.listing import Entry, Mark, Plan
from vocabdb.sync.scope import Scope
from vocabdb_ingest import HubClient, parse_time

# Unknown repos from before the first run have been made public since, or were never covered. Many are the latter.
_MOST_OLD_REPOS = 1000


def reconciling_plans(reader: Reader, client: HubClient, scope: Scope, notify: Callable[[str], None]) -> Iterator[Plan]:
    unconfirmed = {name for name, scopes in repos_to_confirm(reader).items() if _is_listed(name, scopes, scope)}
    floor = listing.covered_from(scope, reader.manifest.state)
    old: list[Entry] = []
    for page in listing.commit_pages(client, scope):
        names = [str(entry.get("id")) for entry in page]
        known = repos_named(reader, names, (str(entry.get("_id")) for entry in page))
        wanted = {repo.repo for repo in known} | unconfirmed.intersection(names)
        hub_ids = {repo.hub_id for repo in known} - {None}
        entries = []
        for entry in page:
            if entry.get("id") in wanted or entry.get("_id") in hub_ids or (floor and _date_of(entry) >= floor):
                entries.append(entry)
            elif floor and len(old) <= _MOST_OLD_REPOS and (entry.get("downloads") or 0) >= scope.min_downloads:
                old.append(entry)
        plan = listing.plan_page(reader, scope, entries)
        unconfirmed -= {*names, *plan.renames}
        yield plan
    if len(old) > _MOST_OLD_REPOS:
        notify(f"the repos last changed before {floor:%Y-%m-%d} are left out; `vocabdb sync --all` takes them in")
    else:
        yield listing.plan_page(reader, scope, old)
    yield _second_looks(reader, scope, unconfirmed)


def _date_of(entry: Entry) -> datetime:
    return parse_time(entry.get("lastModified")) or datetime.now(UTC)


def _is_listed(name: str, scopes: list[str], scope: Scope) -> bool:
    """Return whether the Hub's listing for `scope` must include the repo `name`, if the repo still exists.

    A repo's task is not stored, so under `--task` this goes by `scopes`, the syncs that have listed the repo before.
    """
    if scope.task:
        return scope.key in scopes
    return scope.author is None or name.lower().startswith(f"{scope.author.lower()}/")


def _second_looks(reader: Reader, scope: Scope, unlisted: set[str]) -> Plan:
    """Return the updates that queue repos for another fetch at the end of `--reconcile`.

    They are the repos missing from the listing (`unlisted`), those that the database has lost, and those waiting to be
    retried after a Hub fault.
    """
    repos = {name: Repo(name, sha="") for name in unlisted}
    repos |= {repo.repo: repo.requeued() for repo in repos_named(reader, unlisted)}
    for repo in (*unstored_repos(reader), *unlucky_repos(reader)):
        if _is_listed(repo.repo, list(repo.scopes), scope):
            repos[repo.repo] = repo.settled("queued")
    return Plan([repo.in_scope(scope.key) for repo in repos.values()])


def plans(
    reader: Reader, client: HubClient, scope: Scope, notify: Callable[[str], None]
) -> Iterator[tuple[Plan, Mark | None]]:
    """Yield (queue updates, listing progress or None) for a sync of `scope`, a page of repos at a time.

    The caller must commit each pair before it asks for the next.
    """
    if scope.repos:
        yield _watch_plan(reader, scope), None
    elif scope.top:
        for page in listing.top_pages(client, scope):
            yield listing.plan_page(reader, scope, page), None
    elif scope.reconcile:
        yield from ((plan, None) for plan in reconciling_plans(reader, client, scope, notify))
    else:
        for page, mark in listing.changed_pages(client, scope, reader.manifest.state):
            yield listing.plan_page(reader, scope, page), mark


def _watch_plan(reader: Reader, scope: Scope) -> Plan:
    """Return the updates that queue the repos which `--watch` or `--landmarks` names.

    A repo that is still queued keeps its place. The others line up behind it, the least recently checked first.
    """
    known = {repo.repo: repo for repo in repos_named(reader, scope.repos)}
    lost = {repo.repo for repo in unstored_repos(reader)}
    repos = sorted((known.get(name, Repo(name)) for name in scope.repos), key=lambda repo: repo.row_id or 0)
    queued = ((repo.settled("queued") if repo.repo in lost else repo.requeued()).in_scope(scope.key) for repo in repos)
    return Plan([repo for repo in queued if repo != known.get(repo.repo)])
