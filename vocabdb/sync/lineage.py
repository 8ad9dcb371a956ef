"""Models that follow another: renamed repos, and repos that use their base model's tokenizer."""

import json
from dataclasses import replace
from datetime import UTC

from vocabdb.ingest.examine import Revision
from vocabdb.ingest.run import Run
from vocabdb.store.repos import Repo, save_repos
from vocabdb_ingest.sources.base import Provenance

_BATCH = 5000
_LONGEST_CHAIN = 8  # an adapter of an adapter of a base, and so on
_STALE_HEIRS = f"""
SELECT r.*, (SELECT facts FROM _stored_bundles WHERE bundle_hash = base.bundle_hash) AS facts
FROM _stored_repos r
JOIN _latest base ON base.model = r.base_model AND base.model <> r.repo
LEFT JOIN _latest own ON own.model = r.repo
WHERE r.state = 'awaiting-base' OR r.state = 'inherited' AND own.inherited AND own.bundle_hash <> base.bundle_hash
LIMIT {_BATCH}"""


def carry_over(run: Run, old: str, new: str) -> None:
    """A renamed repo takes its stored history along, so that it is not stored twice."""
    writer = run.writer
    query = """SELECT * FROM _stored_revisions WHERE starts_with(model, ?) AND origin = ?
        AND NOT EXISTS (SELECT 1 FROM _stored_revisions WHERE origin = ?)"""
    for row in writer.reader.dicts(query, [old, f"hub:{old}", f"hub:{new}"]):
        writer.retire([row["row_id"]])
        writer.add_row("revisions", row | {"model": new + row["model"].removeprefix(old), "origin": f"hub:{new}"})


def link_heirs(run: Run) -> None:
    """Store each repo that has only a base model as that model's tokenizer, once the base is stored."""
    for _ in range(_LONGEST_CHAIN):
        while rows := run.writer.reader.dicts(_STALE_HEIRS):
            for row in rows:
                facts = json.loads(row.pop("facts"))
                _link(run, Repo.from_row(row), facts)
            run.commit()
            if len(rows) < _BATCH:
                break
        else:
            return


def _link(run: Run, repo: Repo, facts: dict[str, object]) -> None:
    modified_at = repo.modified_at and repo.modified_at.replace(tzinfo=UTC)
    provenance = Provenance("hub", f"hub:{repo.repo}", repo.sha, modified_at, downloads=repo.downloads)
    run.add(Revision(repo.repo, replace(provenance, base_model=repo.base_model), facts, is_inherited=True))
    save_repos(run.writer, [repo.settled("inherited")])
