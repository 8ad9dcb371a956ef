"""The loader that `--with` names printed a warning while it loaded the model.

The warning is handed on as it is. Many are printed for sound models too, so it is a note. Where a rule tests what the
warning claims, the note says whether that is true of this model.

Healthy look-alike: the warning that torch is absent, which is left out.
"""

from collections.abc import Iterator
from contextlib import suppress

from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules import rule_named
from vocabdb.errors import CannotEncodeError
from vocabdb_data.phrases import misleading_text_in


@rule(needs_option="--with LOADER")
def loader_warns(context: RuleContext) -> Iterator[Finding]:
    for loaded in context.loaded:
        for warning in loaded.all_warnings():
            yield finding(
                "note",
                f"{loaded.loader} was run, and warns: {warning} {_verdict(warning, context)}",
                hurts="Nobody, unless another finding says so.",
                fix="Paste the warning into `vocabdb explain`.",
                evidence={"loader": str(loaded.loader), "warning": warning},
            )


def _verdict(warning: str, context: RuleContext) -> str:
    known = misleading_text_in(warning)
    if known is None:
        return "Whether that is true here is not known."
    found = (each for name in known.rules for each in rule_named(name).findings(context))
    with suppress(CannotEncodeError, NotCheckedError):
        true = next((each for each in found if each.severity != "note" or known.is_true_of_notes), None)
        return f"That is true here: {true.message}" if true else "That is false here, and can be ignored."
    return "Whether that is true here could not be checked."
