"""The layout of `check`'s findings, as text for the terminal and as annotations for GitHub Actions."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from vocabdb.check.findings import SEVERITIES, Finding, example_of
from vocabdb.cli.common import Command
from vocabdb.cli.table import prose_width, wrapped
from vocabdb.text import counted, visible

if TYPE_CHECKING:
    from vocabdb.check.findings import CheckResult
    from vocabdb.datasets.audit.results import DataFinding

_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def fail_on_option(command: Command) -> Command:
    choices, described = click.Choice([*SEVERITIES, "never"]), "Exit 1 from this severity up."
    return click.option("--fail-on", type=choices, default="error", show_default=True, help=described)(command)


def is_failing(findings: "Sequence[Finding | DataFinding]", fail_on: str) -> bool:
    failing = () if fail_on == "never" else SEVERITIES[: [*map(str, SEVERITIES)].index(fail_on) + 1]
    return any(finding.severity in failing for finding in findings)


def tally(findings: "Sequence[Finding | DataFinding]") -> str:
    counts = {severity: sum(finding.severity == severity for finding in findings) for severity in SEVERITIES}
    return ", ".join(counted(count, severity) for severity, count in counts.items() if count) or "no findings"


def finding_lines(model: "CheckResult", shows_notes_in_full: bool) -> Iterator[str]:
    """Yield what `check` prints for one model: a headline, each finding, and what was and was not examined."""
    yield f"{click.style(visible(model.model), bold=True)} ({visible(model.description)}): {_verdict(model)}"
    brief = [finding for finding in model.findings if finding.severity == "note" and not shows_notes_in_full]
    for finding in model.findings:
        if finding not in brief:
            yield from ["", *full_finding(finding)]
    if brief and len(brief) < len(model.findings):
        yield ""
    yield from map(_brief_note, brief)
    if model.findings:
        yield ""
    yield click.style(wrapped(visible(str(model.scope))), dim=True)


def _verdict(model: "CheckResult") -> str:
    worst = model.findings[0].severity if model.findings else "note"
    is_healthy = worst == "note" and model.is_whole
    parts = [f"healthy, {tally(model.findings)}" if is_healthy else tally(model.findings)]
    if model.not_checked:
        parts.append(f"{counted(len(model.not_checked), 'rule')} could not run")
    if model.known:
        parts.append(f"{model.known:,} more in the baseline")
    return click.style("; ".join(parts), fg="green" if is_healthy else _COLOURS[worst], bold=True)


def finding_label(finding: "Finding | DataFinding") -> str:
    severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    return f"{severity} {click.style(finding.rule, bold=True)}"


def full_finding(finding: Finding) -> list[str]:
    return [
        finding_label(finding),
        wrapped(visible(finding.message), "  "),
        *(
            wrapped(visible(text), click.style(f"  {label}: ".ljust(9), dim=True))
            for label, text in example_of(finding)
        ),
        wrapped(visible(finding.hurts), click.style("  Hurts: ", dim=True)),
        wrapped(visible(finding.fix), click.style("  Fix:   ", dim=True)),
    ]


def _brief_note(finding: Finding) -> str:
    message = visible(finding.message)
    room = (
        max(prose_width(), os.get_terminal_size().columns) - len(f"note {finding.rule}: ") if sys.stdout.isatty() else 0
    )
    return f"{finding_label(finding)}: {message[: room - 1] + '…' if 0 < room < len(message) else message}"


def annotation_lines(model: "CheckResult") -> Iterator[str]:
    from vocabdb.check.places import place_of

    for finding in model.findings:
        properties = {"title": f"{finding.rule} ({model.model})"}
        if model.folder is not None:
            path, line = place_of(finding, model.folder, model.primary_file or "")
            properties = (
                {"file": os.path.relpath(path).replace(os.sep, "/")}
                | ({"line": str(line)} if line else {})
                | properties
            )
        listed = ",".join(
            f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
        )
        level = "notice" if finding.severity == "note" else finding.severity
        yield f"::{level} {listed}::{_escaped(finding.message)}%0AFix: {_escaped(finding.fix)}"


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25")
