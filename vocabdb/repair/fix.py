"""The `fix` command: repair one finding at a time, check again, and write the result only once it is verified."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vocabdb.check.bases import base_of
from vocabdb.check.checker import Checker
from vocabdb.check.choices import judged_wrong
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.findings import CheckResult, Finding, Use
from vocabdb.check.rules import rule_named, rule_of_check
from vocabdb.check.running import explained_by, plan_repairs
from vocabdb.edits.draft import Draft
from vocabdb.errors import UsageError
from vocabdb.loaders import as_emulated
from vocabdb.loaders.protocol import Loader
from vocabdb.loaders.transformers.base import Transformers
from vocabdb.progress import Progress
from vocabdb.repair.advice import advised
from vocabdb.repair.destination import deliver, on_trial, require_free
from vocabdb.repair.in_place import own_folder, replace_files
from vocabdb.repair.neighbours import require_harmless
from vocabdb.repair.proof import Proof
from vocabdb.repair.results import Choice, Fixed, Verdict, require_readers_of_files
from vocabdb.repair.showing import changed_commands, changed_keys, changed_tokens, changes_as_diff, template_diffs
from vocabdb.repair.source import Source
from vocabdb.repair.steps import OVERRIDING, Steps, planned
from vocabdb.repair.trust import Trust, trust_in
from vocabdb.targets import Target, on_disk
from vocabdb.text import quoted
from vocabdb_ingest import Model, ModelFiles


@dataclass(frozen=True)
class Request:
    into: Path | None  # None for the model's own folder
    trust: Target | None = None
    loaders: Sequence[Loader] = ()
    select: Sequence[str] = ()
    dry_run: bool = False
    uses: Sequence[Use] = ()
    pad_token: str | None = None
    progress: Progress | None = None


class FixPlan:
    """A repair that was worked out and tested but not yet written; `result` is what a dry run reports."""

    def __init__(self, result: Fixed, model: Model, source: Source, draft: Draft) -> None:
        self.result = result
        self._model, self._source, self._draft = model, source, draft

    def write(self, into: Target | None) -> Fixed:
        """Write the repaired model to the folder `into`, or over its original files if `into` is None.

        Return the report of the repair. Nothing is written unless the repair passed verification.
        """
        result = replace(self.result, into=str(own_folder(self._model) if into is None else Path(into)))
        if not result.is_verified:
            return result
        return self._replaced(result) if into is None else self._copied(result)

    def _copied(self, result: Fixed) -> Fixed:
        source = self._source
        draft = self._draft
        folder = Path(result.into)
        require_free(folder, [*draft.contents, *source.others])
        require_harmless(folder, draft)
        source.require_same_headers()
        deliver(folder, source.copies(draft), self._model.folder)
        return replace(result, is_written=True, skipped=source.skipped)

    def _replaced(self, result: Fixed) -> Fixed:
        if not (files := self._source.changes(self._draft)):
            return result
        require_unchanged = partial(self._source.require_unchanged, [*files], result.into)
        backup = replace_files(Path(result.into), files, self._draft.contents, require_unchanged)
        return replace(result, is_written=True, backup=str(backup))


def destination_of(into: Target | None, in_place: bool, dry_run: bool) -> Path | None:
    """Return the folder for the copy, or None for a repair in place. A dry run needs neither."""
    if (into and in_place) or not (into or in_place or dry_run):
        raise UsageError("give either --into, for a copy, or --in-place; --dry-run only shows the edit")
    return None if in_place else Path(into or "")


def plan_fix(model: Model, request: Request, checker: Checker) -> FixPlan:
    require_readers_of_files(request.loaders)
    if model.model_files.is_lone_template and request.loaders:
        raise UsageError(f"{model.name} is a template alone, which no loader loads; put it into a model's folder")
    folder = request.into or own_folder(model)
    if request.pad_token is not None and model.tokenizer.id_of(request.pad_token) is None:
        raise UsageError(
            f"--pad-token {quoted(request.pad_token)}: {model.name} has no such token, and a new one needs a row in "
            "the weights; `vocabdb tokens --kind special` lists those that it has"
        )
    source = Source.of(model, checker.resolver.source_of(model))
    draft = source.draft(checker.resolver.last_parsed)
    if request.into and not request.dry_run:  # fail early, before the slow work
        require_free(request.into, [*draft.contents, *source.others])
    trust = trust_in(request.trust, model, draft, checker.resolver)
    base = base_of(model, checker.resolver)
    with ExitStack() as trials:

        def context_of(model_files: ModelFiles) -> RuleContext:
            """Return the context in which the check rules examine `model_files`.

            A real transformers named by `--with` gets each state of the edited files in a temporary folder; other
            loaders are emulated.
            """
            is_draft = model_files is draft.model_files
            loaders = [
                each if is_draft and isinstance(each, Transformers) else as_emulated(each) for each in request.loaders
            ]
            options = CheckOptions(
                loaders, base=trust.model, uses=request.uses, observes=False, pad_token=request.pad_token
            )
            context = checker.context(model, model_files, base, options)
            if any(each.is_real and isinstance(each, Transformers) for each in loaders):
                return replace(context, folder=trials.enter_context(on_trial(source.outlines(draft))))
            return context

        selected = {rule_of_check(name).name for name in request.select}
        work = Steps(draft, trust, selected, context_of, model.name, request.progress)
        before = after = work.check()
        _require_trustworthy(trust, before, model)
        # If an error needs `--trust`, nothing will be written, so skip the other repairs.
        if not work.is_blocked(before):
            after = work.repair_all(before)
    result = _result(model, folder, source, work, after, has_purpose=bool(request.uses or request.pad_token))
    result = replace(result, choices=advised(result.choices, model, base, checker))
    if not result.choices and (request.select or all(found.severity != "error" for found in result.left)):
        work.tell("verifying the copy")
        verdict = Verdict(failures=_new_faults(before, after, trust, context_of))
        if not verdict.failures:
            real = [loader for loader in request.loaders if loader.is_real]
            with on_trial(source.outlines(draft)) as trial, on_disk(model, real, checker.resolver) as placed:
                verdict = Proof(placed, draft, trust, trial, is_partial=bool(request.select)).run(
                    request.loaders, [*work.repaired, *work.ignored, *work.settled(before, after)]
                )
        failures = verdict.failures
        result = replace(result, confirmed_by=verdict.confirmed_by, failures=failures, is_verified=not failures)
    return FixPlan(result, model, source, draft)


def _require_trustworthy(trust: Trust, result: CheckResult, model: Model) -> None:
    if trust.model is None and (wrong := judged_wrong(result.findings, model.model_files)) in trust.files:
        raise UsageError(
            f"--trust {wrong}: the weights were not trained with that file, so no other may follow it; "
            "get the model's own tokenizer, and name that with --trust"
        )


def _result(model: Model, folder: Path, source: Source, work: Steps, after: CheckResult, has_purpose: bool) -> Fixed:
    """Return the report of a repair. One that `has_purpose`, such as training, waits for no warning on a class."""
    draft = work.draft
    waiting = [found for found in work.wanted(after) if work.waits_for_trust(found)]
    if has_purpose and work.repaired:
        waiting = [found for found in waiting if found.severity == "error" or found.rule != "class-contradicts-file"]
    left = [found for found in planned(after) if found.severity != "note" and found not in waiting]
    formats = {file.name: file.format for file in draft.model_files.files}
    return Fixed(
        model.name,
        str(folder),
        repaired=work.repaired,
        choices=[Choice(found.plain(), list(found.by_trust)) for found in waiting],
        left=[*work.ignored, *(work.with_reason(found) for found in left)],
        changed=[name for name, content in draft.contents.items() if source.contents.get(name) != content],
        changed_keys=changed_keys(source.contents, draft.contents, source.ggufs)
        + changed_commands(model.model_files, draft.model_files),
        changed_tokens=changed_tokens(model.model_files.tokenizer, draft.model_files.tokenizer),
        diff=changes_as_diff(source.contents, draft.contents, formats)
        + template_diffs(model.model_files, draft.model_files),
    )


def _new_faults(
    before: CheckResult, after: CheckResult, trust: Trust, context_of: Callable[[ModelFiles], RuleContext]
) -> list[str]:
    """Return a message for each error or warning that the repair introduced, given the checks `before` and `after`.

    A fault does not count as new if the model named by `--trust` has it too.
    """
    new = [found for found in _in_sight_of(before, after) if _count(after, found) > _count(before, found)]
    if new and trust.model:
        theirs = plan_repairs(context_of(trust.model.model_files), [rule_named(rule) for rule in {f.rule for f in new}])
        new = [found for found in new if not _count(theirs, found)]
    return [f"The copy has a new {found.severity}, {found.rule}: {found.message}" for found in new]


def _in_sight_of(before: CheckResult, after: CheckResult) -> list[Finding]:
    """Return the faults of `after`, but for those that a fault of `before` hid, as a release's refusal does."""
    hidden = {*before.not_checked, *explained_by(before.findings)}
    if any(found.rule in OVERRIDING for found in before.faults):
        hidden |= {*OVERRIDING}  # a config key and the tokenizer class can cause the same differences
    refusing = {release for found in before.findings if found.rule == "does-not-load" for release in found.releases}
    faults = [found for found in after.faults if found.rule not in hidden]
    return [found for found in faults if not (found.releases and refusing.issuperset(found.releases))]


def _count(result: CheckResult, like: Finding) -> int:
    return sum(found.rule == like.rule and found.severity in ("error", like.severity) for found in result.findings)
