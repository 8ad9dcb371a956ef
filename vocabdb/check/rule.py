"""`Rule`, the declaration of one kind of fault, and the decorator that makes one from the function that finds it."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vocabdb.behaviour.compare import Aspect
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, PlannedFinding

Check = Callable[[RuleContext], Iterable[Finding]]
FAULT = "fault"  # the key of `Rule.hides` for any error or warning


@dataclass(frozen=True, eq=False)
class Rule:
    """One kind of fault: its name, its explanation for the user, and the function that finds it in a model.

    The error messages and symptoms that lead to it are in phrases.toml.

    - `check` is None for a fault that only a data set can have, which `audit` finds.
    - `hides` names the rules whose findings merely follow from one of this rule's. Its keys say which one: a severity,
      `FAULT`, or a finding's `kind`. A note hides nothing.
    - `repairs` are the aspects of behaviour that its edits may change. `fix` writes nothing if another changes.
    - `no_repair` says why an error or a warning has no edit.
    - `needs_option` is the option of `check` without which the rule may miss its fault.
    - Without `needs_vocabulary`, the rule also runs on a lone `.jinja` file.
    """

    name: str
    summary: str
    explanation: str
    check: Check | None = None
    hides: Mapping[str, Sequence[str]] = field(default_factory=dict)
    repairs: tuple[Aspect, ...] = ()
    no_repair: str = ""
    needs_option: str = ""
    needs_vocabulary: bool = True

    def findings(self, context: RuleContext) -> Iterable[Finding]:
        return self.check(context) if self.check else ()

    def hidden_by(self, found: Finding) -> set[str]:
        """Return the names of the rules whose findings merely follow from `found`, a finding of this rule."""
        if found.severity == "note" or found.is_crash:
            return set()
        keys = [FAULT, found.severity, found.kind if isinstance(found, PlannedFinding) else ""]
        return {name for key in keys for name in self.hides.get(key, ())}


def rule(**fields: Any) -> Callable[[Check], Rule]:
    """Return a decorator that makes a `Rule` with these `fields` from a function, whose name the rule takes.

    The explanation is the function's docstring, or else its module's: a line that sums it up, and then paragraphs.
    """

    def declare(check: Check) -> Rule:
        text = inspect.getdoc(check) or inspect.getdoc(sys.modules[check.__module__]) or ""
        summary, _, explanation = text.partition("\n\n")
        return Rule(check.__name__.replace("_", "-"), summary, explanation, check, **fields)

    return declare
