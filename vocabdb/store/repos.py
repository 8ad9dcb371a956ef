"""The `repos` table: the queue of Hub repos for `sync` to fetch, and the state of every repo that it has listed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from vocabdb.store.reader import Params, Reader
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer

# After these the next run tries again, and later ones back off. The fault is the Hub's, or the network's.
PASSING_REASONS = ("unreachable", "server-error", "hash-mismatch", "refused")
# These can change with no new commit: access is granted, or a private repo is made public.
ACCESS_REASONS = ("gated", "private", "deleted", "not-found")
# These may be the machine's fault, or that of a release that has since been replaced.
WORKER_REASONS = ("crashed", "timed-out")
ANY_SCOPE = "*"  # a repo that is queued for it is fetched by whichever sync comes next
SNAPSHOT_ENDS = "snapshot_ends"  # in the manifest's state: when the Hub was as a pulled snapshot has it
_WEEK = timedelta(days=7)
_LONGEST_PASSING_WAIT = timedelta(days=3)
_MOST_WEEKS = 8
_DUE = f"list_has_any(scopes, [$scope, '{ANY_SCOPE}']) AND (state = 'queued' OR retry_at < $now)"
_UNSTORED = """state IN ('stored', 'inherited') AND NOT EXISTS (
    SELECT 1 FROM _stored_revisions WHERE origin = 'hub:' || repo AND revision = sha)"""


@dataclass(frozen=True)
class Repo:
    """A Hub repo's state in the queue of `sync`: a row of the `repos` view, which describes the fields.

    `scopes` are the keys of the sync scopes (selections of Hub repos) that have listed the repo.
    """

    repo: str
    sha: str | None = None
    state: str = "queued"
    reason: str | None = None
    attempts: int = 0
    retry_at: datetime | None = None
    downloads: int | None = None
    modified_at: datetime | None = None
    base_model: str | None = None
    hub_id: str | None = None
    scopes: tuple[str, ...] = ()
    row_id: int | None = None

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Repo":
        return replace(cls(**row), scopes=tuple(row["scopes"]))

    def settled(self, state: str, reason: str | None = None) -> "Repo":
        return replace(self, state=state, reason=reason, attempts=0, retry_at=None)

    def without_tokenizer(self) -> "Repo":
        return self.settled("awaiting-base" if self.base_model else "no-tokenizer")

    def requeued(self) -> "Repo":
        """Return a copy of this repo that is queued to be fetched again.

        The copy's `reason` holds the state to go back to, should the repo's commit turn out to be unchanged.
        """
        if self.state == "queued":
            return self
        return self.settled("queued", self.state if self.state in ("stored", "inherited", "no-tokenizer") else None)

    def failed(self, reason: str) -> "Repo":
        attempts = self.attempts + 1
        retry_at = None
        if reason in PASSING_REASONS:
            hours = 2 ** min(attempts, 16) if self.attempts else 0
            retry_at = now() + min(timedelta(hours=hours), _LONGEST_PASSING_WAIT)
        elif reason in ACCESS_REASONS + WORKER_REASONS:
            retry_at = now() + _WEEK * min(attempts, _MOST_WEEKS)
        return replace(self, state="failed", reason=reason, attempts=attempts, retry_at=retry_at)

    def in_scope(self, key: str) -> "Repo":
        return self if key in self.scopes else replace(self, scopes=(*self.scopes, key))


def _repos_where(reader: Reader, condition: str, params: Params = None) -> list[Repo]:
    return [Repo.from_row(row) for row in reader.dicts(f"SELECT * FROM _stored_repos WHERE {condition}", params)]


def due_repos(reader: Reader, scope_key: str, started_at: datetime, limit: int, in_turn: bool = False) -> list[Repo]:
    """Return up to `limit` repos of a sync scope that are queued or due for a retry.

    The most downloaded come first, and those that have failed before come last. With `in_turn`, the longest queued come
    first instead.
    """
    order = "row_id" if in_turn else "attempts > 0, downloads DESC NULLS LAST, repo"
    params = {"scope": scope_key, "now": started_at, "limit": limit}
    return _repos_where(reader, f"{_DUE} ORDER BY {order} LIMIT $limit", params)


def count_due(reader: Reader, scope_key: str, started_at: datetime) -> int:
    query = f"SELECT count(*) FROM _stored_repos WHERE {_DUE}"
    return int(reader.column(query, {"scope": scope_key, "now": started_at})[0])


def save_repos(writer: Writer, repos: Iterable[Repo]) -> None:
    """Write `repos` to the queue of `sync`, each in place of the row that it was read from."""
    for repo in repos:
        writer.retire([] if repo.row_id is None else [repo.row_id])
        writer.add_row("repos", vars(repo))


def carry_over(writer: Writer, old: str, new: str) -> None:
    """Move a renamed repo's stored history to its new name, so that it is not stored twice."""
    query = """SELECT * FROM _stored_revisions WHERE starts_with(model, ?) AND origin = ?
        AND NOT EXISTS (SELECT 1 FROM _stored_revisions WHERE origin = ?)"""
    for row in writer.reader.dicts(query, [old, f"hub:{old}", f"hub:{new}"]):
        writer.retire([row["row_id"]])
        writer.add_row("revisions", row | {"model": new + row["model"].removeprefix(old), "origin": f"hub:{new}"})


def unstored_repos(reader: Reader) -> list[Repo]:
    """Return the repos that the queue of `sync` marks as stored, but whose revision is no longer in the store."""
    return _repos_where(reader, _UNSTORED)


def requeue_lost(writer: Writer, reader: Reader, origins: Iterable[str]) -> None:
    """Queue for the next `sync` the Hub models that `verify --repair` dropped (`origins`) or lost the names of."""
    names = {origin.removeprefix("hub:") for origin in origins if origin.startswith("hub:")}
    repos = {name: Repo(name) for name in names}
    repos |= {repo.repo: repo for repo in [*repos_named(reader, names), *unstored_repos(reader)]}
    save_repos(writer, (repo.settled("queued").in_scope(ANY_SCOPE) for repo in repos.values()))


def forget_watermarks(writer: Writer) -> None:
    """Make `sync` forget how far it has listed the Hub and start over, as is needed when part of its queue is lost."""
    marks = writer.manifest.state.get("scopes", {})
    marks |= {key: {"floor": mark["floor"]} for key, mark in marks.items()}


def repos_to_confirm(reader: Reader) -> dict[str, list[str]]:
    """Return each Hub repo that has a stored model or waits for its base model, with the sync scopes that list it.

    A repo that was stored by `ingest` has no scopes.
    """
    query = """SELECT repo, coalesce(scopes, []) AS scopes
        FROM (SELECT DISTINCT origin[5:] AS repo FROM _latest WHERE starts_with(origin, 'hub:'))
        FULL JOIN _stored_repos USING (repo)
        WHERE coalesce(state, 'stored') IN ('stored', 'inherited', 'awaiting-base')
            OR state <> 'renamed' AND coalesce(reason, '') NOT IN ?
            AND 'hub:' || repo IN (SELECT origin FROM _latest)"""
    return {row["repo"]: row["scopes"] for row in reader.dicts(query, [["deleted", "not-found", "private"]])}


def stored_commits(reader: Reader, names: Iterable[str]) -> dict[str, str]:
    """Return the latest stored commit of each repo in `names` that `sync` or `ingest` fetched from the Hub.

    Repos that came from the local cache, or that only inherit a base model's tokenizer, are left out.
    """
    query = """SELECT origin[5:] AS repo, revision FROM _latest
        WHERE source = 'hub' AND NOT inherited AND origin IN (SELECT 'hub:' || unnest(?::VARCHAR[]))"""
    return {row["repo"]: row["revision"] for row in reader.dicts(query, [list(names)])}


def sound_repos(reader: Reader, but: Iterable[str], limit: int) -> list[str]:
    """Return up to `limit` repos whose files the Hub has served before, except `but`, the most downloaded first."""
    query = """SELECT repo FROM _stored_repos WHERE state = 'stored' AND repo NOT IN (SELECT unnest(?::VARCHAR[]))
        ORDER BY downloads DESC NULLS LAST, repo LIMIT ?"""
    return reader.column(query, [list(but), limit])


def repos_named(reader: Reader, names: Iterable[str], hub_ids: Iterable[str] = ()) -> list[Repo]:
    condition = "repo IN (SELECT unnest(?::VARCHAR[])) OR hub_id IN (SELECT unnest(?::VARCHAR[]))"
    return _repos_where(reader, condition, [list(names), list(hub_ids)])


def shut_out_repos(reader: Reader) -> list[Repo]:
    return _repos_where(reader, "state = 'failed' AND reason IN ('gated', 'private')")


def unlucky_repos(reader: Reader) -> list[Repo]:
    return _repos_where(reader, f"state = 'failed' AND reason IN {PASSING_REASONS}")
