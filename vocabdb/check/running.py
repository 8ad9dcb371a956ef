"""Running the rules of `check` on one model, and sorting and filtering their findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vocabdb.behaviour.compare import Aspect
from vocabdb.check.baseline import identity
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import CRASHED, SEVERITIES, CheckResult, Finding, PlannedFinding, finding
from vocabdb.check.rule import Rule
from vocabdb.check.rules import RULE_NAMES, all_rules, rule_named, rule_of_check
from vocabdb.check.rules.not_checked import report
from vocabdb.check.scope import scope_of
from vocabdb.errors import CannotEncodeError, LoaderError, StoreError, UsageError
from vocabdb.loaders.protocol import Loader
from vocabdb.text import command_line, copy_name
from vocabdb_ingest import Model, ModelFiles

NOT_CHECKED = "not-checked"
_NEVER_INHERITED = ("differs-from-base", "stub-file", "needs-newer-library", "does-not-load")
_OF_LOADERS = (
    *("needs-newer-library", "does-not-load", "wrapping-mismatch"),
    *("config-overrides-file", "class-contradicts-file", "files-disagree", "lossy-cleanup"),
)
_REPLACING = ("files-disagree", "differs-from-base", "wrong-tokenizer")
_WITHOUT_VOCABULARY = ("stub-file", "loaders-disagree", NOT_CHECKED)


def choose_rules(select: Iterable[str] = (), ignore: Iterable[str] = ()) -> list[Rule]:
    selected = [rule_of_check(name) for name in select] or all_rules()
    ignored = [rule_of_check(name) for name in ignore]
    chosen = [rule for rule in all_rules() if rule in selected and rule not in ignored]
    if not chosen:
        raise UsageError("every rule that is selected is also ignored, so nothing would be checked; change one list")
    return chosen


def run_rules(context: RuleContext, rules: Sequence[Rule], model: str = "") -> CheckResult:
    result = plan_repairs(context, rules, model)
    findings = in_display_order(_unless_inherited(found, context) for found in result.findings)
    plain = tuple(f.plain() if isinstance(f, PlannedFinding) else f for f in findings)
    return replace(result, findings=plain, trustable=_trustable(findings, context.model_files))


def _trustable(findings: Sequence[Finding], model_files: ModelFiles) -> tuple[str, ...]:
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


def _without_trust_in(model_files: ModelFiles, found: Finding) -> Finding:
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


def _unless_inherited(found: Finding, context: RuleContext) -> Finding:
    """Return the finding, lowered to a note if the base model that `--against` names has the same fault.

    It is not lowered if a loader refuses the files, or if `--use` has raised its severity.
    """
    base = context.options.base
    if base is None or found.severity == "note" or found.rule in _NEVER_INHERITED or found.is_crash:
        return found
    options = CheckOptions(
        [each for each in context.options.loaders if not each.is_real], is_deep=context.options.is_deep
    )
    theirs, _ = _outcome(rule_named(found.rule), RuleContext(base.model_files, options))
    if not any(each.severity == found.severity and identity(each) == identity(found) for each in theirs):
        return found
    return replace(found, severity="note", message=f"{found.message} The base, {base.name}, has this too.")


def plan_repairs(context: RuleContext, rules: Sequence[Rule], model: str = "") -> CheckResult:
    """Run `rules` on a model, and return findings that still carry the edits by which `fix` repairs them.

    The edits are functions, so the result cannot be sent to another process.
    """
    names = [rule.name for rule in rules]
    findings: list[Finding] = []
    skipped: dict[str, str] = {}
    # If `not-checked` alone is selected, every rule must run, to learn which ones cannot.
    for rule in all_rules() if names == [NOT_CHECKED] else rules:
        found, reason = _outcome(rule, context)
        findings += [_named(each, model, rule) for each in found if rule.name in names]
        skipped |= {rule.name: reason} if reason else {}
    if judged_wrong(findings, context.model_files):
        findings = [_without_trust_in(context.model_files, found) for found in findings]
    if NOT_CHECKED in names:
        findings += [replace(found, model=model, rule=NOT_CHECKED) for found in report(skipped)]
    is_whole = not skipped and len(names) == len(RULE_NAMES)
    return CheckResult(
        model, findings=in_display_order(findings), rules=tuple(names), not_checked=skipped, is_whole=is_whole
    )


def _named(found: Finding, model: str, rule: Rule) -> Finding:
    lacks_repair = found.repair == "none" and found.severity != "note"
    return replace(found, model=model, rule=rule.name, why_none=rule.no_repair if lacks_repair else "")


def explained_by(findings: Iterable[Finding]) -> set[str]:
    return {name for found in findings for name in rule_named(found.rule).hidden_by(found)}


def in_display_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings by severity and then by rule, and drop those that are mere consequences of another finding."""
    ordered = sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), RULE_NAMES.index(f.rule)))
    explained = explained_by(ordered)
    return tuple(found for found in ordered if found.rule not in explained)


def _outcome(rule: Rule, context: RuleContext) -> tuple[list[Finding], str | None]:
    """Run one rule, and return its findings and the reason why it could not finish (None if it did)."""
    findings: list[Finding] = []
    if context.model_files.is_lone_template:
        if rule.needs_vocabulary:
            return [], None
    elif context.model_files.tokenizer is None and rule.name not in _WITHOUT_VOCABULARY:
        return [], "there is no vocabulary to check"
    try:
        for found in rule.findings(context):
            findings.append(found)
    except (CannotEncodeError, NotCheckedError) as error:
        return findings, str(error)
    except (StoreError, LoaderError, UsageError):
        raise
    except Exception as error:
        return [*findings, _crash(error)], CRASHED
    return findings, None


def _crash(error: Exception) -> Finding:
    return finding(
        "warning",
        f"This rule crashed, so the model is unchecked for it: {type(error).__name__}: {error}",
        hurts="Nobody, as far as is known: the fault is vocabdb's.",
        fix="Report it to vocabdb with the model's name.",
        evidence={"crashed": True},
    )


def run_named_rules(context: RuleContext, rules: Sequence[str], model: str = "") -> CheckResult:
    """Run the rules whose names are in `rules`. It takes names so that it can be sent to a worker process."""
    return run_rules(context, [rule_named(name) for name in rules], model)


def run_in_scope(context: RuleContext, rules: Sequence[str], model: str) -> CheckResult:
    """Run the named `rules` for the `check` command, and add to the result what was and was not examined."""
    result = run_named_rules(context, rules, model)
    against = context.options.base.name if context.options.base else None
    return replace(result, scope=scope_of(context, rules), uses=tuple(context.options.uses), against=against)


def messages_of(model: Model) -> dict[str, str]:
    """Return the message of each finding that the model's files alone give, by its severity and rule."""
    findings = run_rules(RuleContext(model.model_files), all_rules()).findings
    return {f"{found.severity} {found.rule}": found.message for found in findings}


def cures_for(model: Model, loaders: Sequence[Loader]) -> dict[Aspect, str]:
    """Return the fix of the worst finding on what `loaders` make of `model`, for each aspect that it would change."""
    context = RuleContext(model.model_files, CheckOptions(loaders, observes=False), folder=model.folder)
    cures: dict[Aspect, str] = {}
    findings = plan_repairs(context, [*map(rule_named, _OF_LOADERS)]).findings
    for found in sorted(findings, key=lambda each: len(each.releases) > 1):  # a fault in both releases is no change
        for aspect in rule_named(found.rule).repairs:
            cures.setdefault(aspect, _cure(found, model))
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
