"""A chat template reaches for Python's internal objects, whether or not that branch is ever taken.

No chat needs `__class__`, `__globals__` or the inside of a Jinja global. They are the first step out of the template,
towards running a command. transformers' sandbox stops the known ways, but old releases of llama-cpp-python, and other
servers with a plain Jinja2, run what follows on every chat.

Healthy look-alike: `namespace()`, and the methods of strings, lists and mappings.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    every_template,
    from_base,
)
from vocabdb.text import listed, quoted


@rule(
    no_repair=(
        "The files do not tell what the template was meant to be. `fix --trust MODEL` copies it from an intact model."
    ),
    needs_vocabulary=False,
    repairs=("chat",),
)
def reaches_into_python(context: RuleContext) -> Iterator[Finding]:
    unread = None
    for each in every_template(context):
        if reaches := each.study.reaches:
            names = [name if " " in name else quoted(name) for name in reaches]
            yield finding(
                "error",
                f"{each.subject} reaches into Python, for {listed(names)}.",
                hurts="Everyone whose server renders it outside a sandbox: it can run commands there.",
                fix="Do not serve this model. Take the template of a source that you trust.",
                evidence=each.evidence(next(iter(reaches.values()))) | {"reaches": list(reaches)},
                edit=from_base(context, each),
            )
        elif not each.study.key:
            unread = each.study.failure
    if unread:
        raise NotCheckedError(f"the template renders no plain chat here ({unread.in_words})")
