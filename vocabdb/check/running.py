"""Running rules over a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import SEVERITIES, CheckResult, Finding, finding
from vocabdb.check.rules import RULE_NAMES, Rule, all_rules, rule_named
from vocabdb.errors import CannotEncodeError, StoreError


def choose_rules(select: Iterable[str] = (), ignore: Iterable[str] = (), deep: bool = True) -> list[Rule]:
    selected, ignored = [rule_named(name) for name in select], [rule_named(name) for name in ignore]
    wanted = selected or [rule for rule in all_rules() if deep or not rule.is_costly]
    return [rule for rule in all_rules() if rule in wanted and rule not in ignored]


def run_rules(context: RuleContext, rules: Sequence[Rule], model: str = "") -> CheckResult:
    if context.model_files.tokenizer is None:
        rules = [rule for rule in rules if rule.name == "stub-file"]
    findings = [replace(found, model=model, rule=rule.name) for rule in rules for found in _findings(rule, context)]
    return CheckResult(model, findings=in_display_order(findings), rules=tuple(rule.name for rule in rules))


def in_display_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), RULE_NAMES.index(f.rule))))


def _findings(rule: Rule, context: RuleContext) -> list[Finding]:
    findings: list[Finding] = []
    try:
        for found in rule.check(context):
            findings.append(found)
    except CannotEncodeError:
        pass  # either the format cannot be run, or another rule names what is broken
    except StoreError:
        raise
    except Exception as error:
        findings.append(
            finding(
                "warning",
                f"This rule crashed, so the model is unchecked for it: {type(error).__name__}: {error}",
                hurts="Nobody, as far as is known: the fault is vocabdb's.",
                fix="Report it to vocabdb with the model's name.",
                evidence={"crashed": True},
            )
        )
    return findings


def run_named_rules(context: RuleContext, rules: Sequence[str], model: str = "") -> CheckResult:
    """As a worker's task."""
    return run_rules(context, [rule_named(name) for name in rules], model)
