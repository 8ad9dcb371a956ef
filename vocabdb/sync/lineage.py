"""Repos that use their base model's tokenizer."""

from dataclasses import replace
from datetime import UTC

from vocabdb.ingest.examine import Revision
from vocabdb.ingest.run import Run
from vocabdb.store.repos import Repo, save_repos, stale_heirs
from vocabdb_ingest import Provenance

_BATCH = 5000
_LONGEST_CHAIN = 8  # an adapter of an adapter of a base, and so on


def link_heirs(run: Run) -> None:
    """Store each repo that has only a base model as that model's tokenizer, once the base is stored."""
    for _ in range(_LONGEST_CHAIN):
        while rows := stale_heirs(run.writer.reader, _BATCH):
            for repo, facts in rows:
                _link(run, repo, facts)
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
