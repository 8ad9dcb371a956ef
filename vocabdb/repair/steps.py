"""The main loop of `fix`: apply the edit for one finding, check again, and undo the edit if it did not help."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from vocabdb.behaviour.examples import contrast
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import CheckResult, Finding, PlannedFinding
from vocabdb.check.rules import all_rules
from vocabdb.check.running import plan_repairs
from vocabdb.edits.draft import CannotRepairError, Draft, Edit
from vocabdb.edits.writers import InexpressibleError
from vocabdb.encode.behaviour import differences
from vocabdb.errors import CannotEncodeError, InputError, VocabdbError
from vocabdb.loaders import as_emulated
from vocabdb.progress import Progress
from vocabdb.repair.trust import Trust, contradiction
from vocabdb_ingest import ModelFiles

_MOST_STEPS = 40
# The edits of these rules keep a file's vocabulary, so they may be applied even to the file named by `--trust`.
_RESPELLING = ("needs-newer-library", "does-not-load", "unreachable-token")
OVERRIDING = ("class-contradicts-file", "config-overrides-file")


def planned(result: CheckResult) -> list[PlannedFinding]:
    return [found for found in result.findings if isinstance(found, PlannedFinding)]


def _ids_of(found: Finding) -> list[int]:
    return [*found.ids, *found.stop_ids]


class Steps:
    """The loop that repairs a model's in-memory files (`draft`) one finding at a time, and its record of the outcomes.

    `selected` are the rules that the user named with `--select`, if any.
    """

    def __init__(
        self,
        draft: Draft,
        trust: Trust,
        selected: set[str],
        context_of: Callable[[ModelFiles], RuleContext],
        name: str,
        progress: Progress | None,
    ) -> None:
        self.draft = draft
        self.repaired: list[Finding] = []
        self.ignored: list[Finding] = []  # repaired in the files, but a loader ignores the repair
        self._trust, self._selected, self._context_of, self._name = trust, selected, context_of, name
        self._visited = [dict(draft.contents)]
        self._reasons: dict[tuple[str, str], str] = {}  # why a repair was taken back
        self._progress = progress
        self._followers: list[str] = []  # the files that an edit has made agree with the trusted one

    def tell(self, doing: str, left: int = 0) -> None:
        """Report progress, labelled `doing`, with `left` findings still to try.

        Every finding tried counts as a finished step, and the final verification as one more step.
        """
        if self._progress is not None:
            done = len(self.repaired) + len(self._reasons)
            self._progress(done, done + left + 1, doing)

    def check(self) -> CheckResult:
        result = plan_repairs(self._context_of(self.draft.model_files), all_rules(), self._name)
        if result.crashed:
            raise VocabdbError(f"{self._name}: nothing was written, since {result.crash_message}")
        return result

    def wanted(self, result: CheckResult) -> list[PlannedFinding]:
        """Return the findings of `result` to repair: those of the selected rules, or by default errors and warnings.

        Notes are not faults, so they are repaired only if the user names their rule.
        """
        findings = planned(result)
        return [f for f in findings if (f.rule in self._selected if self._selected else f.severity != "note")]

    def waits_for_trust(self, found: PlannedFinding) -> bool:
        return bool(found.by_trust) and self._edit_for(found) is None

    def is_blocked(self, result: CheckResult) -> bool:
        """Return whether an error waits for a choice that `--trust` does not settle, not even by way of another."""
        wanted = self.wanted(result)
        if any(found.by_trust and self._edit_for(found) not in (None, found.edit) for found in wanted):
            return False
        return any(self.waits_for_trust(found) for found in wanted if found.severity == "error")

    def settled(self, before: CheckResult, after: CheckResult) -> list[PlannedFinding]:
        """Return the choices that `--trust` settles and that are gone, also those that another's edit has cured."""
        left = {found.rule for found in after.faults}
        choices = (found for found in planned(before) if found.rule not in left and found.severity != "note")
        return [found for found in choices if not found.by_trust.keys().isdisjoint(self._trust.files)]

    def with_reason(self, found: PlannedFinding) -> Finding:
        reason = self._reasons.get((found.rule, found.message))
        return replace(found.plain(), repair="none", why_none=reason) if reason else found.plain()

    def repair_all(self, result: CheckResult) -> CheckResult:
        """Repair the findings in `result` one by one, and return a fresh check of the edited files.

        A finding counts as repaired only if each transformers release then gives its example text the right ids.
        """
        asked = {found.rule for found in result.faults}
        result = self._repair_wanted(result)
        for found in (each for each in planned(result) if each.rule in OVERRIDING):
            edit = found.by_trust.get(self.draft.model_files.primary.name)
            is_ours = found.severity == "note" or found.rule not in asked  # so the user has no choice to make
            if edit and is_ours and any(map(self._ignored_by, self.repaired)) and self._try(found, edit):
                result = self.check()
        for repaired in list(self.repaired):
            if reason := self._ignored_by(repaired):
                self.repaired.remove(repaired)
                self.ignored.append(replace(repaired, repair="none", why_none=reason))
        return result

    def _ignored_by(self, found: Finding) -> str | None:
        """Return a message if a transformers release still mis-encodes the repaired finding's example text, else None.

        A tokenizer class may build its own pipeline and ignore the repaired file.
        """
        text = found.text
        if text is None or self.draft.model_files.tokenizer is None:
            return None
        context = self._context_of(self.draft.model_files)
        trusted = RuleContext(self._trust.model.model_files).transformers if self._trust.model else None
        for release, built in context.transformers.built:
            if found.releases and release.loader.requirement not in found.releases:
                continue
            theirs = trusted.outcome(as_emulated(release.loader)).tokenizer if trusted else None
            with suppress(CannotEncodeError):
                if all(left := [differences(each, built, [text]) for each in (context.tokenizer, theirs) if each]):
                    example = contrast(left[0][0], context.tokenizer, built)
                    return f"The file is repaired, but {release.loader} does not follow it: {example}."
        return None

    def _repair_wanted(self, result: CheckResult) -> CheckResult:
        for _ in range(_MOST_STEPS):
            untried = self._in_order(self.wanted(result))
            step = next(((found, edit) for found in untried if (edit := self._edit_for(found))), None)
            if step is None:
                break
            self.tell(f"repairing {step[0].rule}", len(untried))
            result = self._try(*step) or result
        return result

    def _in_order(self, findings: list[PlannedFinding]) -> list[PlannedFinding]:
        """Return the untried `findings` in the order to repair them: errors first, then those that `--trust` settles.

        Findings about ids that are still disputed between files are left out, since an edit would hide the dispute.
        """
        disputed = {token_id for found in findings if self.waits_for_trust(found) for token_id in _ids_of(found)}
        untried = [found for found in findings if (found.rule, found.message) not in self._reasons]
        untried = [f for f in untried if self._edit_for(f) is not f.edit or disputed.isdisjoint(_ids_of(f))]
        return sorted(untried, key=lambda found: (found.severity != "error", self._edit_for(found) is found.edit))

    def _edit_for(self, found: PlannedFinding) -> Edit | None:
        trusted = {found.by_trust[file] for file in self._trust.files if file in found.by_trust}
        if len(trusted) == 1:
            return trusted.pop()
        return found.edit or next((found.by_trust[file] for file in self._followers if file in found.by_trust), None)

    def _try(self, found: PlannedFinding, edit: Edit) -> CheckResult | None:
        old = dict(self.draft.contents)
        before = self.draft.model_files
        try:
            edit(self.draft)
            after = self._checked_after(found, before)
        except (CannotRepairError, InexpressibleError, CannotEncodeError, InputError) as error:
            self.draft.contents = old
            self._reasons[found.rule, found.message] = str(error)
            return None
        if edit is not found.edit:
            changed = [name for name, content in self.draft.contents.items() if old.get(name) != content]
            self._followers += sorted(changed, key=lambda name: name not in self.draft.vocabularies())
        self.repaired.append(found.plain())
        self._visited.append(dict(self.draft.contents))
        return after

    def _checked_after(self, found: PlannedFinding, before: ModelFiles) -> CheckResult:
        if found.rule not in _RESPELLING and (part := contradiction(self._trust, before, self.draft.model_files)):
            raise CannotRepairError(f"It would change {part}, which is the file to follow.")
        after = self.check()
        is_left = any((each.rule, each.message) == (found.rule, found.message) for each in after.findings)
        is_lost = self.draft.model_files.tokenizer is None and not self.draft.model_files.is_lone_template
        if is_left or is_lost or self.draft.contents in self._visited:
            raise CannotRepairError("The edit for this rule was tried, and did not cure the fault.")
        return after
