"""The `sightings` table: the facts about a repo that change with no commit."""

from collections.abc import Collection
from dataclasses import dataclass

from vocabdb.store.clock import now
from vocabdb.store.writer import Writer

_OUTDATED = """SELECT r.* REPLACE (s.downloads AS downloads)
    FROM _latest r JOIN _stored_sightings s ON r.origin = 'hub:' || s.repo
    WHERE s.downloads IS NOT NULL AND s.downloads IS DISTINCT FROM r.downloads LIMIT 50000"""


@dataclass(frozen=True)
class Sighting:
    """`access` is public, gated, private, disabled or deleted. A field that is None keeps its stored value."""

    repo: str
    access: str | None = None
    license: str | None = None
    downloads: int | None = None

    def over(self, older: "Sighting | None") -> "Sighting":
        said = {name: value for name, value in vars(self).items() if value is not None}
        return Sighting(**vars(older or self) | said)


def save_sightings(writer: Writer, sightings: Collection[Sighting]) -> None:
    query = """SELECT row_id, repo, access, license, downloads FROM _stored_sightings
        WHERE repo IN (SELECT unnest(?))"""
    rows = writer.reader.dicts(query, [[sighting.repo for sighting in sightings]]) if sightings else []
    stored = {row["repo"]: (row.pop("row_id"), Sighting(**row)) for row in rows}
    for sighting in sightings:
        row_id, older = stored.get(sighting.repo, (None, None))
        if (newer := sighting.over(older)) != older:
            writer.retire([] if row_id is None else [row_id])
            writer.add_row("sightings", vars(newer) | {"seen_at": now()})


def refresh_downloads(writer: Writer) -> None:
    """Each model's row repeats its count, to spare every query a join. Nothing may be pending."""
    while rows := writer.reader.dicts(_OUTDATED):
        for row in rows:
            writer.retire([row["row_id"]])
            writer.add_row("revisions", row)
        writer.commit()
