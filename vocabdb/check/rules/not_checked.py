"""Some rules apply to the model, but could not run.

The files may not hold enough to encode, the class may be the model's own code, `--for` may name a release that was not
measured, or an older vocabdb may have stored the model without a fact that the rule needs. The first line of
`check` then says how many rules could not run.

Healthy look-alike: a rule that does not apply, such as one about templates where there is none.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.text import listed


@rule()
def not_checked(context: RuleContext) -> Iterator[Finding]:
    return iter(())  # its findings come from `report`, once the other rules have run


def report(reasons: dict[str, str]) -> Iterator[Finding]:
    for reason in dict.fromkeys(reasons.values()):
        rules = [rule for rule, why in reasons.items() if why == reason]
        yield finding(
            "note",
            f"{listed(rules, 6)} could not run: {reason}.",
            hurts="Nobody, as far as is known; but these faults would go unseen.",
            fix="Ask your own loader, with --with. If the model is stored, ingest it again.",
            evidence={"rules": rules, "reason": reason},
        )
