"""What `check` reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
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
        return cls(**{"model": "", **row, "evidence": json.loads(row["evidence"])})


@dataclass(frozen=True)
class Check:
    """The findings of one bundle, and which rules were asked."""

    rules_version: int
    rules: tuple[str, ...]
    findings: tuple[Finding, ...]
