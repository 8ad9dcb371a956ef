"""The `sightings` table: each Hub repo's access, licence and downloads, which can change without a commit."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from vocabdb.store.reader import Reader
from vocabdb.store.tables import now
from vocabdb.store.writer import Writer

_RENEWED_AFTER = timedelta(days=1)  # a row that says the same is not written again any sooner

_OUTDATED = """SELECT r.* REPLACE (
        if(r.is_latest, coalesce(s.downloads, r.downloads), r.downloads) AS downloads,
        if(s.public_sha = r.revision, 'public', r.access) AS access)
    FROM _stored_revisions r JOIN _stored_sightings s ON r.origin = 'hub:' || s.repo
    WHERE r.is_latest AND s.downloads IS NOT NULL AND s.downloads IS DISTINCT FROM r.downloads
        OR s.public_sha = r.revision AND r.access IS DISTINCT FROM 'public'
    LIMIT 50000"""
# The publisher of a snapshot confirms its repos, so those may wait longer, for the next pull.
_DUE = """SELECT repo FROM (
        SELECT origin[5:] AS repo FROM _stored_revisions WHERE source = 'hub'
        UNION SELECT repo FROM _stored_sightings WHERE 'hub:' || repo IN (SELECT origin FROM _stored_revisions)
        UNION SELECT repo FROM _stored_sightings SEMI JOIN (
            FROM _stored_repos WHERE state IN ('queued', 'awaiting-base') OR retry_at IS NOT NULL) USING (repo)
    ) LEFT JOIN _stored_sightings USING (repo) ANTI JOIN (FROM _stored_repos WHERE state = 'renamed') USING (repo)
    WHERE coalesce(access, 'public') = 'public' AND coalesce(seen_at < if(snapshot IS NULL, $due, $late), true)
    ORDER BY seen_at NULLS FIRST, repo"""


@dataclass(frozen=True)
class RepoMetadata:
    """A Hub repo's access, licence and download count, which can change without a commit.

    `access` is public, gated, private, disabled or deleted. `public_sha` is the last commit that anyone could read. A
    field that is None keeps its stored value.
    """

    repo: str
    access: str | None = None
    license: str | None = None
    downloads: int | None = None
    public_sha: str | None = None

    @classmethod
    def at(
        cls, repo: str, sha: str | None, access: str | None, license: str | None, downloads: int | None
    ) -> "RepoMetadata":
        """Return the metadata that the Hub reported for `repo` while its head was the commit `sha`."""
        return cls(repo, access, license, downloads, sha if access == "public" else None)

    def over(self, older: "RepoMetadata | None") -> "RepoMetadata":
        said = {name: value for name, value in vars(self).items() if value is not None}
        return RepoMetadata(**vars(older or self) | said)


def save_repo_metadata(writer: Writer, repo_metadata: Collection[RepoMetadata]) -> None:
    """Store the access, licence and downloads of Hub repos in the `sightings` table.

    A row's `seen_at` is when the Hub last stated the access or, if it never has, when it first answered.
    """
    query = """SELECT row_id, seen_at, repo, access, license, downloads, public_sha FROM _stored_sightings
        WHERE repo IN (SELECT unnest(?))"""
    rows = writer.reader.dicts(query, [[metadata.repo for metadata in repo_metadata]]) if repo_metadata else []
    stored = {row["repo"]: (row.pop("row_id"), row.pop("seen_at"), RepoMetadata(**row)) for row in rows}
    present = now()
    for metadata in repo_metadata:
        row_id, seen_at, older = stored.get(metadata.repo, (None, present, None))
        newer = metadata.over(older)
        confirmed_at = present if metadata.access == newer.access else seen_at
        if newer != older or confirmed_at - seen_at > _RENEWED_AFTER:
            writer.retire([] if row_id is None else [row_id])
            writer.add_row("sightings", vars(newer) | {"seen_at": confirmed_at})


def repos_due_for_access(reader: Reader, due: datetime, late: datetime) -> list[str]:
    """Return the repos that were last confirmed to be public before `due`, or before `late` if that was in a snapshot.

    Those that have gone unconfirmed the longest come first.
    """
    return reader.column(_DUE, {"due": due, "late": late})


def refresh_revisions(writer: Writer) -> None:
    """Copy each Hub repo's download count into its rows of `revisions`, and mark the commits seen to be public.

    The copy spares every query a join. `writer` must have no uncommitted rows.
    """
    while rows := writer.reader.dicts(_OUTDATED):
        for row in rows:
            writer.retire([row["row_id"]])
            writer.add_row("revisions", row)
        writer.commit()
