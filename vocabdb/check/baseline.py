"""The findings of an earlier check, so that only new ones count."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vocabdb.check.findings import SEVERITIES, CheckResult, Finding, Severity
from vocabdb.errors import UsageError

# What makes a finding the same one. Its words and its example may change from release to release.
_IDENTITY = ("file", "files", "key", "pre", "template", "roles")
_LARGEST = 200 << 20


class _Earlier(msgspec.Struct):
    model: str
    rule: str
    severity: Severity
    evidence: dict[str, Any] = {}

    def covers(self, found: Finding) -> bool:
        evidence = json.loads(json.dumps(found.evidence, default=str))
        is_same = self.rule == found.rule and all(self.evidence.get(key) == evidence.get(key) for key in _IDENTITY)
        has_new_ids = not {*map(str, evidence.get("ids", ()))} <= {*map(str, self.evidence.get("ids") or ())}
        return is_same and not has_new_ids and SEVERITIES.index(self.severity) <= SEVERITIES.index(found.severity)


@dataclass(frozen=True)
class Baseline:
    findings: list[_Earlier]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """JSON or JSON Lines, in any encoding that a shell's redirection gives."""
        advice = "make it with `vocabdb check TARGET --format json --output FILE`"
        try:
            with path.open("rb") as stream:
                content = stream.read(_LARGEST)
            text = content.decode(json.detect_encoding(content)).strip()
            listed = text if text.startswith("[") else f"[{','.join(filter(str.strip, text.split(chr(10))))}]"
            return cls(msgspec.json.decode(listed, type=list[_Earlier]))
        except OSError as error:
            raise UsageError(f"the baseline {path}: {error.strerror}; {advice}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the baseline {path} is not the JSON of a check ({error}); {advice}") from None

    def without_known(self, result: CheckResult, is_only_model: bool) -> CheckResult:
        earlier = self._of(result.model, is_only_model)
        new = tuple(found for found in result.findings if not any(each.covers(found) for each in earlier))
        known = [found for found in result.findings if found not in new]
        is_whole = result.is_whole and all(found.severity == "note" for found in known)
        return replace(result, findings=new, known=len(known), is_whole=is_whole)

    def _of(self, model: str, is_only_model: bool) -> list[_Earlier]:
        """A lone model may have moved since, as to the next release's folder."""
        if is_only_model and len({each.model for each in self.findings}) == 1:
            return self.findings
        return [each for each in self.findings if os.path.abspath(each.model) == os.path.abspath(model)]
