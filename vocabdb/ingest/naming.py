"""Chooses the model name under which each new revision is stored, and whether it becomes that model's latest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, Literal

from vocabdb.ingest.examine import Revision
from vocabdb.store.catalogue import oldest_reader, revisions_named
from vocabdb.store.migrations.readings import files_passed_over
from vocabdb.store.tables import now, utc
from vocabdb.store.writer import Writer
from vocabdb_ingest import value_key

Row = dict[str, Any]
Change = Literal["files", "revision"] | None  # a new revision may have the files of the last
_REVISION_LENGTH = 12
_ON_DISK = ("path", "archive")  # the sources whose origin is a path


class Namer:
    """Chooses the model names for a batch of new revisions, and adds their rows to the `revisions` table.

    It reads the stored revisions of all the candidate names in one query.
    """

    def __init__(
        self,
        writer: Writer,
        run: int,
        revisions: Sequence[Revision],
        notify: Callable[[str], None],
        contents_of: Callable[[str], dict[str, object]],
    ) -> None:
        self._writer = writer
        self._run = run
        self._contents_of = contents_of
        self._notify = notify
        self._rows: dict[str, list[Row]] = defaultdict(list)
        names = list({name for revision in revisions for name in _known_names(revision)})
        for row in revisions_named(writer.reader, names):
            self._rows[row["model"]].append(row)

    def place(self, revision: Revision) -> tuple[str, Change]:
        """Add `revision` to its model's history, and return the model's name and what changed.

        The change is `files` for new content, `revision` for a new commit with the same files, or None.
        """
        name = self._name_for(revision)
        rows = self._rows[name]
        latest = next((row for row in rows if row["is_latest"]), None)
        row = self._row_for(revision, name)
        if revision.provenance.revision is None and latest and latest["bundle_hash"] == row["bundle_hash"]:
            return name, None
        same = next((old for old in rows if old["revision"] == row["revision"]), None)
        before = latest if revision.provenance.revision is None else same
        if before is not None and self._is_read_anew(before, revision):
            known = {"base_model": before["base_model"] or row["base_model"], "access": _widest_access(before, row)}
            self._replace(before, before | revision.facts | known)
            return name, None
        is_new = self._add(row, revision, same, latest)
        if not is_new:
            return name, None
        return name, "revision" if latest and latest["bundle_hash"] == row["bundle_hash"] else "files"

    def _add(
        self, row: dict[str, Any], revision: Revision, same: dict[str, Any] | None, latest: dict[str, Any] | None
    ) -> bool:
        """Put `row` in place of `same`, the stored row of its revision, if any. Return whether its content is new."""
        row["is_latest"] = latest is None or latest is same or _supersedes(revision, latest)
        is_new = same is None or (same["bundle_hash"] != row["bundle_hash"] and not _knows_less(row, same))
        if same is not None and not is_new:
            known = {"title": row["title"] or same["title"], "access": _widest_access(same, row)}
            row = same | known | {"is_latest": row["is_latest"]}
            if row == same:
                return False
        if latest is not None and latest is not same and row["is_latest"]:
            self._replace(latest, latest | {"is_latest": False})
        self._replace(same, row)
        return is_new

    def _is_read_anew(self, old: Row, revision: Revision) -> bool:
        """Return whether `revision` has the same files as the stored row `old`, but a new hash from a newer parser."""
        keys = old["bundle_hash"], revision.facts["bundle_hash"]
        is_newer = keys[0] != keys[1] and not revision.is_inherited
        if not is_newer:
            return False
        before, after = map(self._contents_of, keys)
        unread = files_passed_over(oldest_reader(self._writer.reader, keys[0]))
        return before == {name: found for name, found in after.items() if name in before or name not in unread}

    def _replace(self, old: Row | None, new: Row) -> None:
        rows = self._rows[new["model"]]
        if old is not None:
            self._writer.retire([old["row_id"]])
            rows.remove(old)
        rows.append(new | {"row_id": self._writer.add_row("revisions", new)})

    def _name_for(self, revision: Revision) -> str:
        """Return the model name to store `revision` under, with more of its path if another source has the name."""
        names = _possible_names(revision)
        origin = revision.provenance.origin
        own = next(
            (name for name in _known_names(revision) if any(row["origin"] == origin for row in self._rows[name])), None
        )
        if own is not None or revision.is_named or not self._rows[names[0]]:
            return own or names[0]
        holder = max(self._rows[names[0]], key=lambda row: row["is_latest"])
        if holder["bundle_hash"] == revision.facts["bundle_hash"] and revision.provenance.revision is None:
            self._notify(f"{origin} is a copy of the stored {names[0]}; --name stores it under its own name")
            return names[0]
        name = next((name for name in names if not self._rows[name]), names[-1])
        self._notify(
            f"{names[0]} is taken by {holder['origin']}, so {origin} is stored as {name}; "
            f"`--name {names[0]}` would make it a new revision instead"
        )
        return name

    def _row_for(self, revision: Revision, name: str) -> Row:
        provenance = revision.provenance
        return revision.facts | {
            "model": name,
            "revision": provenance.revision or self._digest(name, revision.facts["bundle_hash"]),
            "source": provenance.source,
            "origin": provenance.origin,
            "title": provenance.title,
            "modified_at": utc(provenance.modified_at),
            "ingested_at": now(),
            "run": self._run,
            "base_model": provenance.base_model or revision.facts.get("adapted_model"),
            "inherited": revision.is_inherited,
            "downloads": provenance.downloads,
            "access": provenance.access,
        }

    def _digest(self, name: str, files_key: str) -> str:
        """Return a revision id for files that have no Hub commit, made from their hash `files_key`.

        Content that comes back after a change gets a new id, so that the log shows both.
        """
        returns = sum(row["bundle_hash"] == files_key for row in self._rows[name])
        return (value_key([files_key, returns]) if returns else files_key)[:_REVISION_LENGTH]


def _possible_names(revision: Revision) -> list[str]:
    name = revision.name
    provenance = revision.provenance
    if revision.is_named:
        return [name]
    if provenance.source not in _ON_DISK:
        return [name, f"{provenance.origin.partition(':')[0]}:{name}"]
    parts = PurePath(provenance.origin).parts[1:]
    above = parts[: len(parts) - _shared_parts(revision)]
    longer = ("/".join([*above[-count:], name]) for count in range(1, len(above) + 1))
    return [name, *longer, f"{name}-{value_key(provenance.origin)[:6]}"]


def _known_names(revision: Revision) -> list[str]:
    """Return every name under which the model of `revision` may already be stored.

    That includes shorter names: `org/model` may have been stored as `model` by ingesting its own folder.
    """
    is_found = revision.provenance.source in _ON_DISK and not revision.is_named
    own = revision.name.split("/")
    shorter = ["/".join(own[start:]) for start in range(1, _shared_parts(revision))] if is_found else []
    return [*_possible_names(revision), *shorter]


def _shared_parts(revision: Revision) -> int:
    """Count the leading parts of a revision's name that end its source path: 2 for `org/model` at `/data/org/model`.

    A file's name may follow those parts in the revision's name.
    """
    parts = PurePath(revision.provenance.origin).parts[1:]
    own = revision.name.split("/")
    return next((n for n in range(len(own), 0, -1) if parts[-n:] == tuple(own[:n])), 0)


def _supersedes(revision: Revision, latest: Row) -> bool:
    provenance = revision.provenance
    if provenance.source == "hf-cache":  # it may be long out of date, and has no commit dates
        return provenance.is_latest and latest["source"] != "hub"
    modified_at = utc(provenance.modified_at)
    return provenance.is_latest or bool(modified_at and latest["modified_at"] and modified_at > latest["modified_at"])


def _widest_access(stored: Row, row: Row) -> str | None:
    """Return the access to record for a Hub commit that is seen again: `public` if anyone could ever read it.

    The repo's present access is tracked separately.
    """
    access: str | None = "public" if row["access"] == "public" else stored["access"] or row["access"]
    return access


def _knows_less(row: Row, stored: Row) -> bool:
    """Return whether the new `row` comes from the local Hub cache while `stored` came from the Hub itself.

    The cache may hold only some of a commit's files, so it must not replace the stored revision.
    """
    return bool(row["source"] == "hf-cache" and stored["source"] == "hub")
