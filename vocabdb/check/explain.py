"""The `explain` command: finding the rules that match a pasted error or a symptom, and which of them a model breaks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from vocabdb.check.context import CheckOptions
from vocabdb.check.findings import CheckResult, Finding, uses_named
from vocabdb.check.ranking import ranked
from vocabdb.check.rule import Rule
from vocabdb.check.rules import RULE_NAMES, every_rule, rule_named
from vocabdb.check.running import explained_by
from vocabdb.errors import TargetError
from vocabdb.text import command_line
from vocabdb_data.phrases import misleading_text_in, phrases_of
from vocabdb_ingest import Model

if TYPE_CHECKING:
    from vocabdb.check.checker import Checker

Outcome = Literal["found", "absent", "unsettled", "unrelated"]


@dataclass(frozen=True)
class Explanation:
    """One entry in the output of `explain`: a rule's description, and how it relates to the user's text and model.

    `matched` is the part of the text that points to the rule, or None if the rule was asked for by name. `caution` is
    set for an error message that is often false or has two causes. If a model was given, `outcome` says whether it has
    the fault: `found`, `absent`, `unsettled` (only running `command` can tell), or `unrelated` (it has the finding, but
    the text does not point to it).
    """

    rule: str
    summary: str
    explanation: str
    error_texts: tuple[str, ...]
    command: str
    matched: str | None = None
    caution: str | None = None
    outcome: Outcome | None = None
    findings: tuple[Finding, ...] = ()


def explain(text: str | None = None, is_of_a_model: bool = False) -> list[Explanation]:
    """Explain the rules that match `text`, which is a rule's name, an error message or a symptom, likeliest first.

    With no `text`, every rule is explained. `is_of_a_model` says that the user has a model in mind.
    """
    if text is None:
        return [_explanation(rule) for rule in every_rule().values()]
    if text.strip() in every_rule():
        return [_explanation(rule_named(text.strip()))]
    hits = ranked(_without_frames(text), text, is_of_a_model)
    hits = hits or [hit for hit in ranked(text, text, is_of_a_model) if hit.is_quoted and " " in hit.matched]
    if not any(hit.is_quoted for hit in hits) and re.fullmatch(r"[a-z]+([-_][a-z]+)+", text.strip()):
        return [_explanation(rule_named(text.strip().replace("_", "-")))]  # which suggests the near names
    misleading = misleading_text_in(text)
    caution = misleading.caution if misleading else None
    return [replace(_explanation(rule_named(hit.rule)), matched=hit.matched, caution=caution) for hit in hits]


def explain_for(text: str, model: Model, checker: "Checker") -> list[Explanation]:
    """Explain `text` as `explain` does, and say of each rule whether `model` breaks it."""
    from vocabdb.check.checker import Request  # a bare `explain` must not wait for the store

    candidates = explain(text, is_of_a_model=True)
    options = CheckOptions(uses=uses_named(_uses_for(candidates)))
    (result,) = checker.check(iter([model]), Request(RULE_NAMES, options))
    if result.error is not None:
        raise TargetError(result.error)
    return _settled(candidates, result)


def _settled(candidates: Sequence[Explanation], result: CheckResult) -> list[Explanation]:
    """Mark each rule that may explain the user's text as found or not in `result`, the check of one model.

    The `candidates` that were found come first, and the model's other faults are appended. Most sound models have some
    notes, so a note counts as the cause only for the two likeliest candidates.
    """
    found = [_with_outcome(each, result, counts_notes=position < 2) for position, each in enumerate(candidates)]
    found.sort(key=lambda each: (each.outcome != "found", all(f.severity == "note" for f in each.findings)))
    others = [each for each in result.faults if all(each.rule != c.rule for c in found)]
    for rule in dict.fromkeys(each.rule for each in others):
        own = tuple(each for each in others if each.rule == rule)
        found.append(replace(_explanation(rule_named(rule)), outcome="unrelated", findings=own))
    return found


def _with_outcome(candidate: Explanation, result: CheckResult, counts_notes: bool) -> Explanation:
    own = tuple(found for found in result.findings if found.rule == candidate.rule)
    option = rule_named(candidate.rule).needs_option.partition(" ")[0]
    lacking = ("--for", *(each.option for each in result.scope.not_examined))
    untold = {*result.not_checked, *explained_by(result.findings)}
    outcome: Outcome = "absent"
    if own:
        outcome = "found" if counts_notes or any(found.severity != "note" for found in own) else "unrelated"
    elif candidate.rule not in result.rules or candidate.rule in untold or option in lacking:
        outcome = "unsettled"
    return replace(candidate, outcome=outcome, findings=own, command=settling_command([candidate.rule], result.model))


def _uses_for(candidates: Sequence[Explanation]) -> list[str]:
    """Return the values of `--use`, such as `tools`, that `check` needs in order to test the rules in `candidates`."""
    options = (rule_named(each.rule).needs_option.split() for each in candidates)
    return [option[1] for option in options if option[:1] == ["--use"]]


def settling_command(rules: Sequence[str], model: str = "MODEL") -> str:
    if all(rule_named(rule).check is None for rule in rules):
        return f"vocabdb audit DATA --model {command_line(model)}"
    options = dict.fromkeys(rule_named(rule).needs_option for rule in rules)
    return " ".join(filter(None, ["vocabdb check", command_line(model), "--select", ",".join(rules), *options]))


def _without_frames(text: str) -> str:
    """Remove traceback frames and llama.cpp's metadata dump from a pasted log, since they match rules by chance."""
    text = re.sub(r"(?m)^.*\b(llama_model_loader|print_info|llm_load_print_meta):.*", "", text)
    text = text.replace("Traceback (most recent call last):", "")
    return re.sub(r'(?m)^[ \t]*File ".*", line \d+.*\n(?:[ \t]{4,}.*\n)*', "", text)


def _explanation(rule: Rule) -> Explanation:
    errors, symptoms = phrases_of(rule.name)
    command = settling_command([rule.name])
    return Explanation(rule.name, rule.summary, rule.explanation, (*errors, *symptoms), command)
