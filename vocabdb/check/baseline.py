"""`check --baseline`: the saved findings of an earlier check, which are left out so that only new faults count."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from vocabdb.check.findings import SEVERITIES, CheckResult, Finding, Severity
from vocabdb.check.rules import RULE_NAMES
from vocabdb.errors import UsageError
from vocabdb.text import plain

# Evidence keys that hold only examples, which may change between vocabdb releases. The other keys identify a finding.
_EXAMPLES = frozenset(
    (
        *("text", "decoded", "encoded_as", "special", "examples", "line", "loader", "fits", "fit", "sample"),
        *("file_ids", "loader_ids", "other_ids", "expected_ids", "base_ids", "source", "chat", "rendered"),
    )
)
# Evidence keys whose lists and counts may shrink without making the finding a new one.
_LISTS = ("ids", "new_ids", "tokens", "bytes", "flags", "merges", "releases", "rules", "features")
_COUNTS = ("count", "groups")
_LARGEST = 200 << 20


def identity(found: Finding) -> dict[str, Any]:
    """Return a finding's evidence without examples and file names, to tell whether two models share a fault."""
    return {
        key: value for key, value in found.evidence.items() if key not in _EXAMPLES and key not in ("file", "files")
    }


class _Earlier(msgspec.Struct):
    """A finding as it is read from the file that `--baseline` names."""

    model: str
    rule: str
    severity: Severity
    evidence: dict[str, Any] = {}
    message: str = ""
    hurts: str = ""
    fix: str = ""
    repair: Literal["automatic", "choice", "none"] = "none"
    why_none: str = ""

    def covers(self, found: Finding) -> bool:
        if self.rule != found.rule or SEVERITIES.index(self.severity) > SEVERITIES.index(found.severity):
            return False
        return all(self._has(key, value) for key, value in plain(found.evidence).items() if key not in _EXAMPLES)

    def _has(self, key: str, value: Any) -> bool:
        known = self.evidence.get(key)
        if key == "prompts" and isinstance(known, dict):  # keyed by the models' paths, which may change
            return [*value.values()] == [*known.values()]
        if key in _COUNTS and isinstance(known, int):
            return bool(value <= known)
        if key in _LISTS and isinstance(value, list) and isinstance(known, list):
            return {*map(str, value)} <= {*map(str, known)}
        return bool(value == known)


@dataclass(frozen=True)
class Baseline:
    """The saved findings of an earlier `check`, which `--baseline` leaves out of a new result."""

    findings: list[_Earlier]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Read the saved output of `check` from a JSON or JSON Lines file, in UTF-8, UTF-16 or UTF-32."""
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

    def unexamined(self, checked: Sequence[CheckResult]) -> list[Finding]:
        """Return the baseline's findings that this run did not test again, since it left out their model or rule."""
        has_others = any(os.path.exists(each.model) for each in self.findings)  # if so, no folder was renamed
        examined = {
            id(each)
            for result in checked
            for each in self._of(result.model, len(checked) == 1 and not has_others)
            if (each.rule in result.rules and each.rule not in result.not_checked) or each.rule not in RULE_NAMES
        }
        return [Finding(**msgspec.structs.asdict(each)) for each in self.findings if id(each) not in examined]

    def _of(self, model: str, is_only_model: bool) -> list[_Earlier]:
        """Return the baseline's findings for the model whose name or path is `model`.

        If the baseline and the check have one model each, their names need not match, since the folder may have moved.
        """
        if is_only_model and len({each.model for each in self.findings}) == 1:
            return self.findings
        return [each for each in self.findings if os.path.abspath(each.model) == os.path.abspath(model)]
