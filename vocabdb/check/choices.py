"""The files that `fix --trust` may follow, given a model's findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vocabdb.check.findings import Finding, PlannedFinding
from vocabdb_ingest import ModelFiles

_REPLACING = ("files-disagree", "differs-from-base", "wrong-tokenizer")


def trustable(findings: Sequence[Finding], model_files: ModelFiles) -> tuple[str, ...]:
    """Return the files that the user can give to `fix --trust` to settle every finding that needs a choice of file.

    Only errors and warnings count, unless all the findings are notes.
    """
    faults = [found for found in findings if found.severity != "note"] or findings
    offers = [[*found.by_trust] for found in faults if isinstance(found, PlannedFinding) and found.repair == "choice"]
    first = next(iter(offers), [])
    settling = [file for file in first if _settles(file, offers)]
    vocabularies = [file.name for file in model_files.files if file.tokenizer]
    surest = [file for file in settling if file in vocabularies or all(file in offer for offer in offers)]
    return tuple(surest or settling)


def _settles(file: str, offers: list[list[str]]) -> bool:
    """Return whether trusting `file` settles every choice: its own, and those of the files that then follow it."""
    following = {other for offer in offers if file in offer for other in offer}
    return all(not following.isdisjoint(offer) for offer in offers)


def judged_wrong(findings: Iterable[Finding], model_files: ModelFiles) -> str | None:
    """Return the name of the vocabulary file that the weights were not trained with, if a finding says so."""
    is_wrong = any(found.rule == "wrong-tokenizer" and found.severity == "error" for found in findings)
    return model_files.primary.name if is_wrong else None


def without_trust_in(model_files: ModelFiles, found: Finding) -> Finding:
    """Return `found` with no repair but those that put a tokenizer which may fit in the place of the wrong one."""
    if not isinstance(found, PlannedFinding) or found.repair == "none":
        return found
    wrong = model_files.primary.name
    rows = model_files.embedding_rows or 0
    too_small = [file.name for file in model_files.files if file.tokenizer and 2 * file.tokenizer.size < rows]
    others = {file: edit for file, edit in found.by_trust.items() if file not in (wrong, *too_small)}
    if others and found.rule in _REPLACING:
        return replace(found, edit=None, by_trust=others, repair="choice")
    why = f"A repair would follow {wrong}, which the weights were not trained with."
    return replace(found, edit=None, by_trust={}, repair="none", why_none=why)
