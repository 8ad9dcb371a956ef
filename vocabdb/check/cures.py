"""The cures of the upgrade table, taken from the findings on what loaders make of a model."""

from collections.abc import Sequence

from vocabdb.behaviour.compare import Aspect
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.findings import Finding, PlannedFinding
from vocabdb.check.rules import rule_named
from vocabdb.check.running import plan_repairs
from vocabdb.loaders.protocol import Loader
from vocabdb.text import command_line, copy_name
from vocabdb_ingest import Model

_OF_LOADERS = (
    *("needs-newer-library", "does-not-load", "wrapping-mismatch"),
    *("config-overrides-file", "class-contradicts-file", "files-disagree", "lossy-cleanup"),
)


def cures_for(model: Model, loaders: Sequence[Loader]) -> dict[Aspect, str]:
    """Return a cure for each aspect that a finding under `loaders` would change, by preference one of one release."""
    context = RuleContext(model.model_files, CheckOptions(loaders, observes=False), folder=model.folder)
    cures: dict[Aspect, str] = {}
    findings = plan_repairs(context, [*map(rule_named, _OF_LOADERS)]).findings
    for found in sorted(findings, key=lambda each: len(each.releases) > 1):  # a fault in both releases is no change
        cure = _cure(found, model)
        for aspect in rule_named(found.rule).repairs:
            cures.setdefault(aspect, cure)
    return cures


def _cure(found: Finding, model: Model) -> str:
    """Return a finding's fix, and the command for it where there is no file to choose. An edit by hand may do more."""
    trusted = [*found.by_trust] if isinstance(found, PlannedFinding) and found.repair == "choice" else []
    if found.repair == "none" or len(trusted) > 1:
        return found.fix
    trust = ["--trust", *trusted] if trusted else []
    command = command_line(
        "vocabdb", "fix", model.name, "--select", found.rule, "--into", copy_name(model.name), *trust
    )
    return f"{found.fix} As a verified repair: {command}"
