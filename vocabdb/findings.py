"""What `check` reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """An error means that the model fails or gets wrong ids; a warning harms a named use; a note is healthy."""

    model: str
    rule: str
    severity: Severity
    message: str
    hurts: str
    fix: str
    evidence: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Check:
    """The findings of one bundle, and which rules were asked."""

    rules_version: int
    rules: tuple[str, ...]
    findings: tuple[Finding, ...]
