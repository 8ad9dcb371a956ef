"""Running the rules of `check` on one model, and sorting and filtering their findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vocabdb.check.baseline import identity
from vocabdb.check.choices import judged_wrong, trustable, without_trust_in
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import CRASHED, SEVERITIES, CheckResult, Finding, PlannedFinding, finding
from vocabdb.check.rule import Rule
from vocabdb.check.rules import RULE_NAMES, all_rules, rule_named, rule_of_check
from vocabdb.check.rules.not_checked import report
from vocabdb.check.scope import scope_of
from vocabdb.check.summary import summary_of
from vocabdb.errors import CannotEncodeError, LoaderError, StoreError, UsageError
from vocabdb_ingest import Model

NOT_CHECKED = "not-checked"
_NEVER_INHERITED = ("differs-from-base", "stub-file", "needs-newer-library", "does-not-load")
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
    return replace(result, findings=plain, trustable=trustable(findings, context.model_files))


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
        findings = [without_trust_in(context.model_files, found) for found in findings]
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
        "note",
        f"This rule crashed, so the model is unchecked for it: {type(error).__name__}: {error}",
        hurts="Nobody, as far as is known: the fault is vocabdb's.",
        fix="Report it to vocabdb with the model's name.",
        evidence={"crashed": True},
    )


def run_named_rules(context: RuleContext, rules: Sequence[str], model: str = "") -> CheckResult:
    """Run the rules whose names are in `rules`. It takes names so that it can be sent to a worker process."""
    return run_rules(context, [rule_named(name) for name in rules], model)


def run_in_scope(context: RuleContext, rules: Sequence[str], model: str) -> CheckResult:
    """Run the named `rules` for the `check` command, and add the model's facts and what was not examined."""
    result = run_named_rules(context, rules, model)
    against = context.options.base.name if context.options.base else None
    summary = None if result.crashed else summary_of(context)
    uses = tuple(context.options.uses)
    return replace(result, scope=scope_of(context, rules), uses=uses, against=against, summary=summary)


def messages_of(model: Model) -> dict[str, str]:
    """Return the message of each finding that the model's files alone give, by its severity and rule."""
    findings = run_rules(RuleContext(model.model_files), all_rules()).findings
    return {f"{found.severity} {found.rule}": found.message for found in findings}
