"""A chat template does not parse, does not end, or crashes on every chat.

The verdict on the syntax is Jinja2's, with transformers' extensions. A template does not end if a short chat takes it
past the bounds on steps, memory, processor time or output.

Healthy look-alike: `raise_exception` on a chat that the template forbids. A template that needs a custom variable, or a
feature that only vocabdb's renderer lacks, is reported as `not-checked`.
"""

import re
from collections.abc import Iterator

from vocabdb.chat.rendering import PRIVATE_NAME, TIMED_OUT, Rendering
from vocabdb.chat.templates import default_template
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import Studied, every_template
from vocabdb.edits.configs import set_template
from vocabdb.edits.draft import Edit
from vocabdb_ingest import ChatTemplate

_LACKS_VARIABLE = re.compile(r"UndefinedError: '(?!(bos|eos)_token')\w+' is undefined")


@rule(
    no_repair=(
        "The files do not tell what the template was meant to be. `fix --trust MODEL` copies it from an intact model."
    ),
    needs_vocabulary=False,
    repairs=("chat",),
)
def template_fails(context: RuleContext) -> Iterator[Finding]:
    untried = None
    for each in every_template(context):
        failure = each.study.failure
        if failure and (severity := _severity(each, failure, context)):
            verb = {"syntax": "does not parse", "endless": "does not end"}.get(
                failure.fault or "", "crashes on every chat"
            )
            place = f" at or before line {failure.line}" if failure.line else ""
            yield finding(
                severity,
                f"{each.subject} {verb}, {'at ' if failure.line else ''}{failure.in_words.rstrip('.')}.",
                hurts="Everyone who applies the template: each chat fails."
                if severity == "error"
                else "Users of a current transformers: each chat fails there.",
                fix=f"Correct it{place * (failure.fault == 'syntax')}, or copy it again from the model's source.",
                evidence=each.evidence(failure.location) | {"error": failure.message},
                by_trust=_from_other_copies(each.template, context),
            )
        elif failure and (failure.message == TIMED_OUT or each.template == context.template):
            untried = failure
    if untried and untried.fault != "forbidden":
        raise NotCheckedError(f"the template renders no plain chat here ({untried.in_words})")


def _severity(each: Studied, failure: Rendering, context: RuleContext) -> Severity | None:
    """Return the severity of a chat template's `failure` to render, or None if that is no fault of the template.

    A sound template may crash for lack of tools, documents or a custom variable that its callers would give it.
    """
    if failure.fault in ("syntax", "endless"):
        return "error"
    is_hopeless = failure.fault == "crash" and all(cell.rendering.fault for cell in each.study.cells)
    if not is_hopeless or each.template != context.template or _LACKS_VARIABLE.match(failure.message):
        return None
    is_gguf = any(file.name == each.template.file for file, _ in context.vocabulary_files("gguf"))
    return "warning" if is_gguf or PRIVATE_NAME in failure.message else "error"


def _from_other_copies(broken: ChatTemplate, context: RuleContext) -> dict[str, Edit]:
    copies = filter(None, map(default_template, context.sides.template_copies())) if broken.name == "default" else ()
    return {
        each.file: set_template(each.template, [broken.file]) for each in copies if each.template != broken.template
    }
