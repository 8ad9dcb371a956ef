"""The `vocabdb explain` command, which finds the cause behind an error message or symptom, and its output."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from vocabdb.check.findings import CheckResult
from vocabdb.cli.common import FAULTS, notice, open_database, read_text, shared_options
from vocabdb.cli.findings import full_finding, next_step_lines
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import wrapped
from vocabdb.text import command_line, visible

if TYPE_CHECKING:
    from vocabdb.check.explain import Explanation


@click.command()
@click.argument("words", nargs=-1, metavar='[RULE | "TEXT" [TARGET]]')
@output_options()
@shared_options
def explain(words: tuple[str, ...], output: Output) -> None:
    """Explain a rule, or find the rules behind an error message or a symptom.

    With a TARGET, it says which of them that model has, and exits 1 if it has none. A whole traceback can come on
    stdin, with - for the TEXT. With no argument, it lists the rules.

    \b
        vocabdb explain files-disagree
        vocabdb explain "piece id is out of range"
        vocabdb explain "it never stops" ./my-finetune
    """
    from vocabdb.check.explain import explain

    target = words[-1] if _ends_with_target(words) else None
    words = words[: -1 if target else None]
    is_piped = words == ("-",) or (not words and not sys.stdin.isatty())
    # A log may cut a character in two, as llama.cpp's does.
    text = (read_text("-", errors="replace") if is_piped else " ".join(words)).strip() or None
    found = open_database().explain(text, target) if text and target else explain(text)
    _show(found, text, target, output)
    if not found:
        notice(f"no rule is known for that text; `vocabdb check {target or 'MODEL'}` runs them all")
    if not found or (target and found[0].outcome != "found"):
        sys.exit(FAULTS)


def _ends_with_target(words: tuple[str, ...]) -> bool:
    """Return whether the last argument of `explain` names a model, and is not the last word of an unquoted message.

    It names a model if it is a path, or if it follows a quoted message, a rule's name or `-`.
    """
    from vocabdb.check.rules import every_rule

    if len(words) == 2 and (len(words[0].split()) > 1 or words[0] in ("-", *every_rule())):
        return True
    return len(words) > 1 and (
        os.path.isdir(words[-1]) or (len(words) == 2 and ("/" in words[1] or os.path.exists(words[1])))
    )


def _rule_lines(rule: "Explanation") -> Iterator[str]:
    yield wrapped(rule.summary, click.style(rule.rule, bold=True) + ": ", "")
    for paragraph in rule.explanation.split("\n\n"):
        yield "\n" + wrapped(" ".join(paragraph.split()))
    yield ""
    if rule.error_texts:
        yield wrapped("; ".join(f'"{text}"' for text in rule.error_texts), "Seen as:   ")
    yield f"Check:     {rule.command}"
    yield f"Who else:  vocabdb sql who-else -p rule={rule.rule}"


def _cause_lines(rules: "list[Explanation]") -> Iterator[str]:
    from vocabdb.check.explain import settling_command

    yield from _caution_lines(rules[0])
    yield "Likely causes, the likeliest first:"
    for rule in rules:
        yield "\n" + wrapped(rule.summary, click.style(rule.rule, bold=True) + ": ", "  ")
        yield wrapped(" ".join(rule.explanation.split("\n\n")[0].split()), "  ")
        yield click.style(visible(f'  matched "{rule.matched}"'), dim=True)
    yield f"\nThis looks for them:\n  {settling_command([rule.rule for rule in rules])}"


def _caution_lines(rule: "Explanation") -> list[str]:
    return [click.style(wrapped(rule.caution), fg="yellow"), ""] if rule.caution else []


def _verdict(rules: "list[Explanation]", target: str) -> str:
    if rules[0].outcome == "found":
        return f"{target} has {rules[0].rule}."
    if all(rule.matched is None and rule.outcome == "unrelated" for rule in rules):
        return f"No rule is known for that text, so its cause in {target} is not known."
    is_open = any(rule.outcome == "unsettled" for rule in rules)
    return f"{target} has none of the likely causes{' that could be tested' if is_open else ''}."


def _outcome_lines(rules: "list[Explanation]", target: str) -> Iterator[str]:
    yield from _caution_lines(rules[0])
    absent, unsettled, unrelated = (
        [r for r in rules if r.outcome == each] for each in ("absent", "unsettled", "unrelated")
    )
    is_found = rules[0].outcome == "found"
    yield click.style(visible(_verdict(rules, target)), bold=True)
    findings = tuple(finding for rule in rules if rule.outcome == "found" for finding in rule.findings)
    for finding in findings:
        yield from ["", *full_finding(finding)]
    if absent:
        yield "\n" + wrapped(", ".join(rule.rule for rule in absent), "Not found in its files: ")
    if unrelated:
        yield wrapped(", ".join(rule.rule for rule in unrelated), "`vocabdb check` also reports: ")
    if is_found:
        yield from next_step_lines(CheckResult(target, findings=findings), covers_notes=True)
    else:
        yield from (
            f"\nOnly this can tell whether it has {rule.rule}:\n  {visible(rule.command)}" for rule in unsettled
        )
        if all("--against" not in rule.command for rule in unsettled):
            command = visible(f"vocabdb check {command_line(target)} --against BASE")
            yield f"\nIf it was made from another model, this shows what it has lost:\n  {command}"


def _show(found: "list[Explanation]", text: str | None, target: str | None, output: Output) -> None:
    from vocabdb.check.explain import Explanation

    if not output.is_for_people:
        output.records(Explanation, found)
    elif text is None:
        output.rows(["rule", "summary"], [(entry.rule, entry.summary) for entry in found])
    elif found and target:
        output.lines(_outcome_lines(found, target))
    elif found:
        output.lines(_rule_lines(found[0]) if found[0].matched is None else _cause_lines(found))
