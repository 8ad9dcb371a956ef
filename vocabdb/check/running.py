"""Running rules over a bundle."""

from collections.abc import Iterable, Sequence

from vocabdb.check.context import Report, Subject
from vocabdb.check.findings import SEVERITIES, Check, Finding
from vocabdb.check.rules import RULE_NAMES, RULES_VERSION, Rule, all_rules, rule_named
from vocabdb.errors import CannotEncodeError, StoreError


def choose_rules(select: Iterable[str] = (), ignore: Iterable[str] = (), deep: bool = True) -> list[Rule]:
    selected, ignored = [rule_named(name) for name in select], [rule_named(name) for name in ignore]
    wanted = selected or [rule for rule in all_rules() if deep or not rule.is_costly]
    return [rule for rule in all_rules() if rule in wanted and rule not in ignored]


def run_rules(subject: Subject, rules: Sequence[Rule], model: str = "") -> Check:
    if subject.bundle.tokenizer is None:
        rules = [rule for rule in rules if rule.name == "stub-file"]
    findings = [Finding(model, rule.name, **vars(report)) for rule in rules for report in _reports(rule, subject)]
    return Check(RULES_VERSION, tuple(rule.name for rule in rules), in_display_order(findings))


def in_display_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), RULE_NAMES.index(f.rule))))


def _reports(rule: Rule, subject: Subject) -> list[Report]:
    reports: list[Report] = []
    try:
        for report in rule.check(subject):
            reports.append(report)
    except CannotEncodeError:
        pass  # either the format cannot be run, or another rule names what is broken
    except StoreError:
        raise
    except Exception as error:
        reports.append(
            Report(
                "warning",
                f"This rule crashed, so the model is unchecked for it: {type(error).__name__}: {error}",
                hurts="Nobody, as far as is known: the fault is vocabdb's.",
                fix="Report it to vocabdb with the model's name.",
                evidence={"crashed": True},
            )
        )
    return reports
