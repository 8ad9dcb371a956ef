"""Paging through the Hub's model listing, and deciding from the listing alone which repos to fetch."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from vocabdb.errors import SourceError
from vocabdb.store.reader import Reader
from vocabdb.store.repo_metadata import RepoMetadata
from vocabdb.store.repos import SNAPSHOT_ENDS, Repo, repos_named, stored_commits
from vocabdb.store.tables import utc
from vocabdb.sync.scope import Scope
from vocabdb_ingest import HubClient, access_of, base_model_of, has_tokenizer_name, license_of, parse_time

Entry = dict[str, Any]
Mark = dict[str, Any]  # a scope's entry in the manifest's state

_LIGHT_FIELDS = ("sha", "lastModified", "gated", "private", "disabled", "downloads", "tags")
_FIELDS = (*_LIGHT_FIELDS, "siblings", "cardData")
_PAGE_SIZE = 1000
_TRUSTED_SIBLINGS = 1000  # a longer list of files may be cut short
_FIRST_RUN = timedelta(days=1)
_OVERLAP = timedelta(hours=6)  # a change can reach the listing later than its own timestamp
_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


def changed_pages(client: HubClient, scope: Scope, state: dict[str, Any]) -> Iterator[tuple[list[Entry], Mark]]:
    """Yield (page, progress to save) for the Hub's repos that changed since the last sync of `scope`, newest first.

    The saved progress lets an interrupted scan resume. Its watermark, the time up to which all changes have been seen,
    advances only with the last page.
    """
    mark = state.get("scopes", {}).get(scope.key, {})
    if scan := mark.get("scan"):
        try:
            for page, mark in _scan(client, scope, mark, scan):  # noqa: B020
                yield page, mark
        except SourceError as error:
            if error.reason == "unreachable":
                raise
            # The cursor has expired. The watermark has not moved, so starting afresh loses nothing.
    start = _start_of(scope, mark) or _first_start(scope, state)
    floor = min(filter(None, (start, parse_time(mark.get("floor")))))
    scan = {"until": start.isoformat(), "cursor": None, "newest": None}
    yield from _scan(client, scope, mark | {"floor": floor.isoformat()}, scan)


def _start_of(scope: Scope, mark: Mark) -> datetime | None:
    floor, watermark = parse_time(mark.get("floor")), parse_time(mark.get("watermark"))
    if scope.since is not None:
        return scope.since.astimezone(UTC)
    if floor is not None:
        return floor if watermark is None else max(floor, watermark - _OVERLAP)
    return _BEGINNING if scope.backfill else None


def _first_start(scope: Scope, state: dict[str, Any]) -> datetime:
    """Return the time from which the first sync of `scope` lists changed repos.

    That is a day ago, or earlier if a pulled snapshot or a crawl of the whole Hub ended earlier, so that no change is
    missed.
    """
    crawl = state.get("scopes", {}).get(replace(scope, backfill=True).key, {})
    ends = (crawl.get("watermark") or (crawl.get("scan") or {}).get("newest"), state.get(SNAPSHOT_ENDS))
    return min([datetime.now(UTC) - _FIRST_RUN, *(end - _OVERLAP for end in map(parse_time, ends) if end)])


def covered_from(scope: Scope, state: dict[str, Any]) -> datetime | None:
    """Return the earliest modification date that syncs of `scope` have listed, or None if none listed by date."""
    keys = (replace(scope, reconcile=False, backfill=backfill).key for backfill in (False, True))
    floors = (parse_time(state.get("scopes", {}).get(key, {}).get("floor")) for key in keys)
    return min(filter(None, floors), default=None)


def _scan(client: HubClient, scope: Scope, mark: Mark, scan: Mark) -> Iterator[tuple[list[Entry], Mark]]:
    until = datetime.fromisoformat(scan["until"])
    started_at = datetime.now(UTC)
    pages = (
        client.pages(f"{client.endpoint}{scan['cursor']}")
        if scan["cursor"]
        else _listing(client, scope, "lastModified", _FIELDS)
    )
    for page, next_url in pages:
        times = [parse_time(entry.get("lastModified")) or started_at for entry in page]
        # A repo that is edited during the scan jumps ahead of it, so the mark is the first row's time.
        newest = scan["newest"] or min(started_at, max([until, *times])).isoformat()
        fresh = [entry for entry, time in zip(page, times, strict=True) if time >= until]
        if next_url is None or len(fresh) < len(page):
            yield fresh, _finished(mark, until, newest)
            return
        scan = scan | {"newest": newest, "cursor": next_url.removeprefix(client.endpoint)}
        yield fresh, mark | {"scan": scan}


def _finished(mark: Mark, until: datetime, newest: str) -> Mark:
    covered_to = parse_time(mark.get("watermark") or mark["floor"]) or until
    # A `--since` after the watermark leaves a gap, which the next plain run must still cover.
    watermark = newest if until <= covered_to else mark.get("watermark")
    return {"floor": mark["floor"], "watermark": watermark}


def top_pages(client: HubClient, scope: Scope) -> Iterator[list[Entry]]:
    left = scope.top or 0
    for page, _ in _listing(client, scope, "downloads", _FIELDS, min(left, _PAGE_SIZE)):
        yield page[:left]
        if (left := left - len(page)) <= 0:
            return


def commit_pages(client: HubClient, scope: Scope) -> Iterator[list[Entry]]:
    """Yield pages of all the Hub repos in `scope`, with their latest commits but without their file lists.

    They are sorted by creation date, an order that does not shift during a long scan.
    """
    return (page for page, _ in _listing(client, scope, "createdAt", _LIGHT_FIELDS))


def _listing(
    client: HubClient, scope: Scope, sort: str, fields: tuple[str, ...], size: int = _PAGE_SIZE
) -> Iterator[tuple[list[Entry], str | None]]:
    params = {"sort": sort, "limit": size, "expand": list(fields), **scope.filters}
    try:
        yield from client.pages(f"{client.endpoint}/api/models", **params)
    except SourceError as error:
        if error.reason == "unreachable":
            raise
        message = f"{client.endpoint} refuses to list its models, as a mirror may; --watch needs no listing"
        raise SourceError(error.reason, message) from error


@dataclass
class Plan:
    """The database updates that follow from one page of the Hub's listing, or from a list of named repos.

    `rows` are the repo records to save, `renames` maps old repo names to new ones, and `emptied` names the repos that
    now have no tokenizer.
    """

    rows: list[Repo] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    skipped: int = 0
    repo_metadata: list[RepoMetadata] = field(default_factory=list)
    disabled: list[str] = field(default_factory=list)
    emptied: list[str] = field(default_factory=list)


def plan_page(reader: Reader, scope: Scope, page: list[Entry]) -> Plan:
    entries = {entry["id"]: entry for entry in page if isinstance(entry.get("id"), str)}
    plan = Plan()
    if not entries:
        return plan
    names_by_hub_id = {str(entry["_id"]): name for name, entry in entries.items() if entry.get("_id")}
    known = {repo.repo: repo for repo in repos_named(reader, entries, names_by_hub_id)}
    for old in known.values():
        if old.repo not in entries and old.state != "renamed":
            plan.renames[old.repo] = names_by_hub_id[old.hub_id or ""]
            plan.rows.append(old.settled("renamed", plan.renames[old.repo]))
    ingested = stored_commits(reader, entries.keys() - known.keys())
    for name, entry in entries.items():
        is_known = name in known or name in ingested or name in plan.renames.values()
        if (entry.get("downloads") or 0) < scope.min_downloads and not is_known:
            continue
        plan.repo_metadata.append(metadata_in(entry))
        repo = _as_listed(known.get(name), entry).in_scope(scope.key)
        if repo.state == "queued" and ingested.get(name, "") == repo.sha:
            repo = repo.settled("stored")
        _note_change(plan, known.get(name), repo)
    return plan


def metadata_in(entry: Entry) -> RepoMetadata:
    return RepoMetadata.at(entry["id"], entry.get("sha"), access_of(entry), license_of(entry), entry.get("downloads"))


def _as_listed(old: Repo | None, entry: Entry) -> Repo:
    is_disabled = bool(entry.get("disabled"))
    hub_id = str(entry["_id"]) if entry.get("_id") else None
    if old is not None and old.sha is not None and old.sha == entry.get("sha"):
        is_back = old.state == "renamed" or old.reason in ("deleted", "not-found")
        is_opened = (old.reason == "gated" and entry.get("gated") is False) or (
            old.reason == "private" and entry.get("private") is False
        )
        if not (is_back or is_opened or is_disabled != (old.reason == "disabled")):
            return replace(old, downloads=entry.get("downloads", old.downloads), hub_id=hub_id or old.hub_id)
    repo = replace(
        old or Repo(entry["id"]),
        sha=entry.get("sha"),
        downloads=entry.get("downloads"),
        modified_at=utc(parse_time(entry.get("lastModified"))),
        base_model=base_model_of(entry),
        hub_id=hub_id,
    ).settled("queued", "private" if entry.get("private") else None)
    if is_disabled:
        return repo.failed("disabled")
    names = [str(sibling.get("rfilename")) for sibling in entry.get("siblings") or ()]
    return repo.without_tokenizer() if 0 < len(names) <= _TRUSTED_SIBLINGS and not has_tokenizer_name(names) else repo


def _note_change(plan: Plan, known: Repo | None, repo: Repo) -> None:
    before = known or Repo(repo.repo)
    if repo != known:
        plan.rows.append(repo)
    if repo.state != "queued":
        plan.skipped += 1
    if repo.reason == "disabled" and before.reason != "disabled":
        plan.disabled.append(repo.repo)
    if repo.state == "no-tokenizer" and before.state != "no-tokenizer":
        plan.emptied.append(repo.repo)
