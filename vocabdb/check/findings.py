"""What `check` reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """An error: the model fails or gets wrong ids. A warning harms a named use. A note is healthy."""

    model: str
    rule: str
    severity: Severity
    message: str
    hurts: str
    fix: str
    evidence: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Finding":
        """From a row of the `findings` view, where the evidence is JSON text."""
        texts = {name: row[name] for name in ("rule", "severity", "message", "hurts", "fix")}
        return cls(row.get("model", ""), **texts, evidence=json.loads(row["evidence"]))


def finding(severity: Severity, message: str, hurts: str, fix: str, evidence: dict[str, Any]) -> Finding:
    """As a rule yields it. The names of the model and the rule are filled in when it runs."""
    return Finding("", "", severity, message, hurts, fix, evidence)


@dataclass(frozen=True)
class CheckResult:
    """One model's findings. `folder` is where its files are, if the target was a path."""

    model: str
    description: str = ""
    findings: tuple[Finding, ...] = ()
    rules: tuple[str, ...] = ()
    primary_file: str | None = None
    folder: Path | None = None
    error: str | None = None  # why it could not be checked
    not_checked: dict[str, str] = field(default_factory=dict, hash=False)  # why each rule that could not run did not
    is_whole: bool = False  # every rule ran, so with no error or warning the model is healthy


Checked = CheckResult  # its name in release 0.1.0
