"""The `repos` table: the queue, and the memory of every repo that was listed."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from vocabdb.store.clock import now
from vocabdb.store.reader import Reader
from vocabdb.store.writer import Writer

# After these the next run tries again, and later ones back off. The fault is the Hub's, or the network's.
PASSING_REASONS = ("unreachable", "server-error", "hash-mismatch", "refused")
# These can change with no new commit: access is granted, or a private repo is made public.
ACCESS_REASONS = ("gated", "private", "deleted", "not-found")
_ACCESS_RETRY = timedelta(days=7)
_MAX_ATTEMPTS = 8
_STALE_HEIRS = """
SELECT r.*, (SELECT facts FROM _stored_bundles WHERE bundle_hash = base.bundle_hash) AS facts
FROM _stored_repos r
JOIN _latest base ON base.model = r.base_model AND base.model <> r.repo
LEFT JOIN _latest own ON own.model = r.repo
WHERE r.state = 'awaiting-base' OR r.state = 'inherited' AND own.inherited AND own.bundle_hash <> base.bundle_hash
LIMIT ?"""


@dataclass(frozen=True)
class Repo:
    """The `repos` view describes the fields. `scopes` are the keys of the scopes that have listed it."""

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

    def failed(self, reason: str) -> "Repo":
        attempts, wait = self.attempts + 1, None
        if reason in PASSING_REASONS:
            wait = timedelta(hours=2**attempts if self.attempts else 0)
        elif reason in ACCESS_REASONS:
            wait = _ACCESS_RETRY * attempts
        retry_at = now() + wait if wait is not None and attempts < _MAX_ATTEMPTS else None
        return replace(self, state="failed", reason=reason, attempts=attempts, retry_at=retry_at)

    def in_scope(self, key: str) -> "Repo":
        return self if key in self.scopes else replace(self, scopes=(*self.scopes, key))


def _repos_where(reader: Reader, condition: str, params: Sequence[Any] = ()) -> list[Repo]:
    return [Repo.from_row(row) for row in reader.dicts(f"SELECT * FROM _stored_repos WHERE {condition}", params)]


DUE = "list_contains(scopes, ?) AND (state = 'queued' OR retry_at < ?)"


def due_repos(reader: Reader, scope_key: str, started_at: datetime, limit: int) -> list[Repo]:
    """The most downloaded first."""
    order = "ORDER BY downloads DESC NULLS LAST, repo LIMIT ?"
    return _repos_where(reader, f"{DUE} {order}", [scope_key, started_at, limit])


def count_due(reader: Reader, scope_key: str, started_at: datetime) -> int:
    return int(reader.column(f"SELECT count(*) FROM _stored_repos WHERE {DUE}", [scope_key, started_at])[0])


def save_repos(writer: Writer, repos: Iterable[Repo]) -> None:
    """Each takes the place of the row that it was read from."""
    for repo in repos:
        writer.retire([] if repo.row_id is None else [repo.row_id])
        writer.add_row("repos", vars(repo))


def carry_over(writer: Writer, old: str, new: str) -> None:
    """A renamed repo takes its stored history along, so that it is not stored twice."""
    query = """SELECT * FROM _stored_revisions WHERE starts_with(model, ?) AND origin = ?
        AND NOT EXISTS (SELECT 1 FROM _stored_revisions WHERE origin = ?)"""
    for row in writer.reader.dicts(query, [old, f"hub:{old}", f"hub:{new}"]):
        writer.retire([row["row_id"]])
        writer.add_row("revisions", row | {"model": new + row["model"].removeprefix(old), "origin": f"hub:{new}"})


def stale_heirs(reader: Reader, limit: int) -> list[tuple[Repo, dict[str, Any]]]:
    """The repos that should show their base model's tokenizer and do not, each with that model's facts."""
    rows = reader.dicts(_STALE_HEIRS, [limit])
    return [(Repo.from_row(row), facts) for row in rows for facts in [json.loads(row.pop("facts"))]]


def stored_commits(reader: Reader, scope_key: str) -> dict[str, str]:
    query = "SELECT repo, sha FROM _stored_repos WHERE list_contains(scopes, ?) AND state IN ('stored', 'inherited')"
    return {row["repo"]: row["sha"] for row in reader.dicts(query, [scope_key])}


def repos_named(reader: Reader, names: Iterable[str], hub_ids: Iterable[str] = ()) -> list[Repo]:
    condition = "repo IN (SELECT unnest(?::VARCHAR[])) OR hub_id IN (SELECT unnest(?::VARCHAR[]))"
    return _repos_where(reader, condition, [list(names), list(hub_ids)])


def shut_out_repos(reader: Reader) -> list[Repo]:
    return _repos_where(reader, "state = 'failed' AND reason IN ('gated', 'private')")
