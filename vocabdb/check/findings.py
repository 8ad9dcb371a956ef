"""The findings and results that `check` reports."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from vocabdb.errors import TargetError, UsageError, VocabdbError
from vocabdb.evidence import BosAndEos, Claim, Evidence

if TYPE_CHECKING:
    from vocabdb.edits.draft import Draft

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Use = Literal["tools", "training"]
USES: tuple[Use, ...] = ("tools", "training")
Repair = Literal["automatic", "choice", "none"]
Edit = Callable[["Draft"], None]
CRASHED = "the rule crashed"
OWN_CODE = "model's own code"  # in the reason why a class was not judged


@dataclass(frozen=True)
class Finding:
    """One fault that a rule of `check` found in a model: what is wrong, whom it `hurts`, and how to `fix` it.

    An `error` means that the model fails or gets wrong ids, a `warning` that one named use is harmed, and a `note` that
    the model is sound. `repair` says what `vocabdb fix` can do: `automatic`, `choice` (the user must pick a
    file with `--trust`), or `none`, with the reason in `why_none`.
    """

    model: str
    rule: str
    severity: Severity
    message: str
    hurts: str
    fix: str
    evidence: Evidence = field(default_factory=Evidence, hash=False)
    repair: Repair = "none"
    why_none: str = ""

    @property
    def ids(self) -> Sequence[int]:
        """The token ids that the finding is about."""
        return self.evidence.get("ids") or ()

    @property
    def text(self) -> str | None:
        """A text on which the fault shows."""
        return self.evidence.get("text")

    @property
    def file(self) -> str | None:
        return self.evidence.get("file")

    @property
    def files(self) -> Sequence[str]:
        """The files that disagree, or that hold the setting at fault."""
        return self.evidence.get("files") or ()

    @property
    def releases(self) -> Sequence[str]:
        """The releases that have the fault, such as `transformers==4.57.6`. It is empty if the fault is not theirs."""
        return self.evidence.get("releases") or ()

    @property
    def file_wrapping(self) -> BosAndEos | None:
        """The ids that the vocabulary file puts around a text, if those are in dispute."""
        return self.evidence.get("file_wrapping")

    @property
    def stop_ids(self) -> Sequence[int]:
        return self.evidence.get("stop_ids") or ()

    @property
    def missing_bytes(self) -> Sequence[int]:
        return self.evidence.get("bytes") or ()

    @property
    def claims(self) -> Sequence[Claim]:
        """The settings of special ids that are at fault."""
        return self.evidence.get("claims") or ()

    @property
    def rows(self) -> int | None:
        """The number of rows in the embedding, if the fault lies in that."""
        return self.evidence.get("rows")

    @property
    def fitting(self) -> Sequence[str]:
        """The names of vocabularies that would fit the weights."""
        return self.evidence.get("fits") or ()

    @property
    def is_crash(self) -> bool:
        return bool(self.evidence.get("crashed"))

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Finding":
        """Build a finding from a row of the SQL view `findings`, in which the evidence is JSON text."""
        texts = {name: row[name] for name in ("rule", "severity", "message", "hurts", "fix")}
        texts |= {name: row[name] for name in ("repair", "why_none") if row.get(name)}
        return cls(row.get("model", ""), **texts, evidence=json.loads(row["evidence"]))


@dataclass(frozen=True)
class PlannedFinding(Finding):
    """A finding together with the file edits by which `vocabdb fix` can repair it.

    `edit` needs no choice from the user. `by_trust` has an edit for each file that `--trust` can name as the right one.
    `kind` tells apart the findings of one rule, for `Rule.hides`.
    """

    edit: Edit | None = None
    by_trust: Mapping[str, Edit] = field(default_factory=dict, hash=False)
    kind: str = ""

    def plain(self) -> Finding:
        return Finding(*(getattr(self, each.name) for each in fields(Finding)))


def finding(
    severity: Severity,
    message: str,
    hurts: str,
    fix: str,
    evidence: Evidence,
    edit: Edit | None = None,
    by_trust: Mapping[str, Edit] | None = None,
    kind: str = "",
) -> PlannedFinding:
    """Build the finding that a rule yields. Its model and rule names are left empty, for the rule runner to fill in."""
    repair: Repair = "none"
    if edit:
        repair = "automatic"
    elif by_trust:
        repair = "choice"
    return PlannedFinding(
        "", "", severity, message, hurts, fix, evidence, repair, edit=edit, by_trust=by_trust or {}, kind=kind
    )


@dataclass(frozen=True)
class Unexamined:
    """Something that `check` did not examine, such as the weights, and the option that includes it: `--weights`."""

    what: str
    option: str
    in_short: str = ""


@dataclass(frozen=True)
class Scope:
    """The lists of what one run of `check` examined and did not examine."""

    examined: tuple[str, ...] = ()
    not_examined: tuple[Unexamined, ...] = ()

    def __str__(self) -> str:
        left = ", ".join(f"{each.what} ({each.option})" for each in self.not_examined)
        return f"Examined: {'; '.join(self.examined)}." + (f" Not examined: {left}." if left else "")

    @property
    def in_short(self) -> str:
        """What was not examined, on one line, or "" if nothing was left."""
        by_option: dict[str, list[str]] = {}
        for each in self.not_examined:
            option = each.option.split()[0] if each.option.startswith("--") else each.option
            by_option.setdefault(option, []).append(each.in_short or each.what)
        return ", ".join(f"{' and '.join(names)} ({option})" for option, names in by_option.items())


@dataclass(frozen=True)
class Summary:
    """The facts that `check` gives of any model, in words. `readers` are its rows in the SQL view of that name."""

    readers: tuple[dict[str, Any], ...] = field(hash=False)
    read_by: str
    not_read_by: str
    chat_template: str | None  # where it is
    duplicates: str
    missing_bytes: str


@dataclass(frozen=True)
class CheckResult:
    """The result of `check` for one model: its findings, and which rules ran.

    `folder` is where the model's files are, if the user gave a path.
    """

    model: str
    description: str = ""
    findings: tuple[Finding, ...] = ()
    rules: tuple[str, ...] = ()
    primary_file: str | None = None
    folder: Path | None = None
    error: str | None = None  # why it could not be checked
    not_checked: dict[str, str] = field(default_factory=dict, hash=False)  # why each rule that could not run did not
    is_whole: bool = False  # every rule ran
    known: int = 0  # findings that are left out, since the baseline has them
    uses: tuple[Use, ...] = ()
    against: str | None = None
    trustable: tuple[str, ...] = ()  # the files that `fix --trust` can follow for every finding that needs a choice
    scope: Scope = Scope()
    summary: Summary | None = None  # None if it has no vocabulary

    @property
    def faults(self) -> list[Finding]:
        """The errors and warnings among the findings."""
        return [found for found in self.findings if found.severity != "note"]

    @property
    def crashed(self) -> list[str]:
        """The names of the rules that crashed. Any command that ran them fails."""
        return [rule for rule, reason in self.not_checked.items() if reason == CRASHED]

    @property
    def crash_message(self) -> str:
        return f"it is unchecked for {', '.join(self.crashed)}, on which vocabdb crashed; please report this"


def uses_named(names: Iterable[str]) -> tuple[Use, ...]:
    wanted = {names} if isinstance(names, str) else {*names}
    if unknown := wanted - {*USES}:
        raise UsageError(f"there is no use named {min(unknown)}; give {' or '.join(USES)}")
    return tuple(use for use in USES if use in wanted)


def findings_of(results: Iterable[CheckResult]) -> list[Finding]:
    """Return the findings of all `results`, and raise if a model could not be checked or a rule crashed."""
    findings: list[Finding] = []
    for result in results:
        if result.error is not None:
            raise TargetError(result.error)
        if result.crashed:
            raise VocabdbError(f"{result.model}: {result.crash_message}")
        findings += result.findings
    return findings
