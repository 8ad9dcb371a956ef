"""`fix`: repair one finding at a time, check again, and write the copy only once it is verified."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vocabdb.check.checker import Checker
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import CheckResult, Finding, PlannedFinding
from vocabdb.check.rules import Rule, all_rules, rule_named
from vocabdb.check.running import explained_by, plan_repairs
from vocabdb.check.trials import releases_in, trial_of
from vocabdb.editing.draft import CannotRepairError, Draft, Edit
from vocabdb.encode.library import Library
from vocabdb.encode.real.running import RealLoader
from vocabdb.errors import CannotEncodeError, InputError
from vocabdb.repair.destination import deliver, on_trial, require_free
from vocabdb.repair.proof import Proof
from vocabdb.repair.results import Choice, Fixed
from vocabdb.repair.showing import changes_as_diff
from vocabdb.repair.source import Source
from vocabdb.repair.trust import Trust, trust_in
from vocabdb.targets import Model, Target
from vocabdb.writing import InexpressibleError
from vocabdb_ingest import ModelFiles, printable

_MOST_STEPS = 40


@dataclass(frozen=True)
class Request:
    into: Path
    trust: Target | None = None
    libraries: Sequence[Library] = ()
    loaders: Sequence[RealLoader] = ()
    select: Sequence[str] = ()
    dry_run: bool = False


def fix(model: Model, request: Request, checker: Checker) -> Fixed:
    source = Source.of(model, checker.resolver.source_of(model))
    if not request.dry_run:
        require_free(request.into, [*source.contents, *source.others])
    draft = source.draft()
    trust = trust_in(request.trust, model, draft, checker.resolver)
    trials = [trial_of(loader, model, checker.resolver) for loader in request.loaders]
    libraries = [*request.libraries, *releases_in(trials)]

    def context_of(model_files: ModelFiles) -> RuleContext:
        context = RuleContext(model_files, libraries, base=trust.model)
        return replace(context, peers=checker.peers(context, model.base_model))

    work = _Work(draft, trust, {rule_named(name).name for name in request.select}, context_of, model.name)
    before = work.check()
    after = work.repair_all(before)
    result = _result(model, request, source, work, after)
    if result.choices or (not request.select and any(found.severity == "error" for found in result.left)):
        return result
    failures = _new_faults(before, after, trust, context_of)
    if not failures:
        with on_trial(source.copies(draft, with_tensors=False)) as folder:
            verdict = Proof(model, draft, trust, folder, is_partial=bool(request.select)).run(request.loaders, trials)
        result, failures = replace(result, confirmed_by=verdict.confirmed_by), verdict.failures
    if not (failures or request.dry_run):
        deliver(request.into, source.copies(draft))
    return replace(result, failures=failures, is_verified=not failures, is_written=not (failures or request.dry_run))


def _result(model: Model, request: Request, source: Source, work: "_Work", after: CheckResult) -> Fixed:
    draft, waiting = work.draft, [found for found in work.wanted(after) if work.waits_for_trust(found)]
    left = [found for found in _planned(after) if found.severity != "note" and found not in waiting]
    formats = {file.name: file.format for file in draft.model_files.files}
    return Fixed(
        model.name,
        str(request.into),
        repaired=work.repaired,
        choices=[Choice(found.plain(), list(found.by_trust)) for found in waiting],
        left=[work.with_reason(found) for found in left],
        changed=[name for name, content in draft.contents.items() if source.contents.get(name) != content],
        skipped=[*source.skipped, *_subfolders(model, source)],
        diff=changes_as_diff(source.contents, draft.contents, formats),
    )


def _subfolders(model: Model, source: Source) -> list[str]:
    """They may hold other checkpoints, so only those with a file of this model are copied."""
    inside = model.folder.iterdir() if model.folder and model.file is None else ()
    names = (f"{printable(path.name)}/" for path in inside if path.is_dir() and not path.name.startswith("."))
    return sorted(name for name in names if not any(file.startswith(name) for file in source.files))


def _planned(result: CheckResult) -> list[PlannedFinding]:
    return [found for found in result.findings if isinstance(found, PlannedFinding)]


def _new_faults(
    before: CheckResult, after: CheckResult, trust: Trust, context_of: Callable[[ModelFiles], RuleContext]
) -> list[str]:
    """A fault is not new if the old ones hid it, or if the trusted model has it too."""
    hidden = {*before.not_checked, *explained_by(before.findings)}
    faults = [found for found in after.findings if found.severity != "note" and found.rule not in hidden]
    new = [found for found in faults if _count(after, found) > _count(before, found)]
    if new and trust.model:
        theirs = plan_repairs(context_of(trust.model.model_files), [rule_named(rule) for rule in {f.rule for f in new}])
        new = [found for found in new if not _count(theirs, found)]
    return [f"The copy has a new {found.severity}, {found.rule}: {found.message}" for found in new]


def _ids_of(found: Finding) -> list[int]:
    return [*found.evidence.get("ids", ()), *(found.evidence.get("stop_ids") or ())]


def _count(result: CheckResult, like: Finding) -> int:
    return sum(found.rule == like.rule and found.severity in ("error", like.severity) for found in result.findings)


class _Work:
    def __init__(
        self, draft: Draft, trust: Trust, selected: set[str], context_of: Callable[[ModelFiles], RuleContext], name: str
    ) -> None:
        self.draft = draft
        self.repaired: list[Finding] = []
        self._trust, self._selected, self._context_of, self._name = trust, selected, context_of, name
        self._visited = [dict(draft.contents)]
        self._reasons: dict[tuple[str, str], str] = {}  # why a repair was taken back

    def check(self, deep: bool = True) -> CheckResult:
        rules: list[Rule] = [rule for rule in all_rules() if deep or not rule.is_costly]
        return plan_repairs(self._context_of(self.draft.model_files), rules, self._name)

    def wanted(self, result: CheckResult) -> list[PlannedFinding]:
        """Notes are healthy, so they are repaired only by name."""
        findings = _planned(result)
        return [f for f in findings if (f.rule in self._selected if self._selected else f.severity != "note")]

    def waits_for_trust(self, found: PlannedFinding) -> bool:
        return bool(found.by_trust) and self._edit_for(found) is None

    def with_reason(self, found: PlannedFinding) -> Finding:
        reason = self._reasons.get((found.rule, found.message))
        return replace(found.plain(), repair="none", why_none=reason) if reason else found.plain()

    def repair_all(self, result: CheckResult) -> CheckResult:
        """The costly rules run again only when no other finding is left to try."""
        is_deep = True
        for _ in range(_MOST_STEPS):
            untried = self._in_order(self.wanted(result))
            step = next(((found, edit) for found in untried if (edit := self._edit_for(found))), None)
            if step is None and is_deep:
                return result
            if step is None:
                result, is_deep = self.check(), True
            elif after := self._try(*step):
                result, is_deep = after, rule_named(step[0].rule).is_costly
        return self.check()

    def _in_order(self, findings: list[PlannedFinding]) -> list[PlannedFinding]:
        """What the trusted file settles comes first. An edit to ids that are in dispute would hide the dispute."""
        disputed = {token_id for found in findings if self.waits_for_trust(found) for token_id in _ids_of(found)}
        untried = (f for f in findings if (f.rule, f.message) not in self._reasons and disputed.isdisjoint(_ids_of(f)))
        return sorted(untried, key=lambda found: (found.severity != "error", self._edit_for(found) is found.edit))

    def _edit_for(self, found: PlannedFinding) -> Edit | None:
        trusted = {found.by_trust[file] for file in self._trust.files if file in found.by_trust}
        return trusted.pop() if len(trusted) == 1 else found.edit

    def _try(self, found: PlannedFinding, edit: Edit) -> CheckResult | None:
        old = dict(self.draft.contents)
        try:
            edit(self.draft)
            after = self._checked_after(found, old)
        except (CannotRepairError, InexpressibleError, CannotEncodeError, InputError) as error:
            self.draft.contents = old
            self._reasons[found.rule, found.message] = str(error)
            return None
        self.repaired.append(found.plain())
        self._visited.append(dict(self.draft.contents))
        return after

    def _checked_after(self, found: PlannedFinding, old: dict[str, bytes]) -> CheckResult:
        for file in self._trust.files:
            if file in self.draft.vocabularies("sentencepiece") and self.draft.contents[file] != old[file]:
                raise CannotRepairError(f"It would change {file}, which is the file to follow.")
        after = self.check(deep=rule_named(found.rule).is_costly)
        is_left = any((each.rule, each.message) == (found.rule, found.message) for each in after.findings)
        if is_left or self.draft.contents in self._visited or self.draft.model_files.tokenizer is None:
            raise CannotRepairError("The usual edit does not cure it here.")
        return after
