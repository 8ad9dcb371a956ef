"""The suggestion at the end of `check`'s output: a `fix` or `explain` command that is ready to paste."""

from collections.abc import Iterator, Sequence

import click

from vocabdb.check.findings import CheckResult, Finding
from vocabdb.cli.table import wrapped
from vocabdb.text import command_line, copy_name, visible

_FROM_THE_BASE = ("differs-from-base", "hidden-instruction", "reaches-into-python")  # their repairs copy from it


def next_step_lines(result: CheckResult, options: Sequence[str] = (), covers_notes: bool = False) -> Iterator[str]:
    """Yield the `fix` command that repairs the findings, or if none can be repaired, an `explain` command.

    A healthy model gets neither. `options` are the arguments of `check` that `fix` needs too. With `covers_notes`, a
    model that has only notes gets a command as well.
    """
    faults = [found for found in result.findings if found.severity != "note"]
    wanted = faults or (list(result.findings) if covers_notes else [])
    if repairable := [found for found in wanted if found.repair != "none"]:
        commands = list(_fix_commands(result, repairable, options))
        only = f"this {wanted[0].severity}"
        share = only if len(wanted) == 1 else "these" if repairable == wanted else f"{len(repairable)} of these"
        choice = ", run the line that trusts the file which the weights were trained with" if commands[1:] else ""
        yield from _step(f"To repair {share}{choice}:", commands)
    elif faults:
        reason = f"`vocabdb fix` cannot repair {'this' if len(faults) == 1 else 'these'}. {faults[0].why_none}"
        yield from _step(f"{reason.strip()} To read more:", [["explain", faults[0].rule]])


def _step(sentence: str, commands: Sequence[Sequence[str]]) -> list[str]:
    lines = (visible(command_line("vocabdb", *command)) for command in commands)
    return ["", wrapped(visible(sentence)), *(f"  {click.style(line, bold=True)}" for line in lines)]


def _fix_commands(result: CheckResult, repairable: Sequence[Finding], options: Sequence[str]) -> Iterator[list[str]]:
    """Yield the arguments of a `fix` command. If two files disagree, yield one command with `--trust` for each."""
    from vocabdb.check.rules import RULE_NAMES

    # An error with no repair stops a `fix` of everything, and that also leaves notes alone.
    is_blocked = any(found.severity == "error" and found.repair == "none" for found in result.findings)
    is_partial = is_blocked or repairable[0].severity == "note" or len(result.rules) < len(RULE_NAMES)
    select = ["--select", ",".join(dict.fromkeys(found.rule for found in repairable))] if is_partial else []
    uses = [word for use in result.uses for word in ("--use", use)]
    for trusted in _to_trust(result, repairable) or [""]:
        trust = ["--trust", trusted] if trusted else []
        rest = [*select, *uses, *options, "--into", copy_name(result.model), *trust]
        yield ["fix", *rest, "--", result.model] if result.model.startswith("-") else ["fix", result.model, *rest]


def _to_trust(result: CheckResult, repairable: Sequence[Finding]) -> Sequence[str]:
    if result.against and any(found.rule in _FROM_THE_BASE for found in repairable):
        return [result.against]
    return result.trustable if any(found.repair == "choice" for found in repairable) else ()
