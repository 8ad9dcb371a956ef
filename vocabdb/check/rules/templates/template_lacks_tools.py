"""Under `--use tools`: the model has no chat template that takes tools.

transformers passes the tools to the template, which may ignore them with no error. The model then never learns that it
has any, and answers in prose.

Healthy look-alike: a model that is not meant to call tools. Without `--use tools`, nothing is said.
"""

from collections.abc import Iterator

from vocabdb.chat.properties import Violation
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    for_tools,
)
from vocabdb.text import quoted


@rule(
    needs_option="--use tools",
    no_repair="The files do not tell in which form the model learned to call tools, if it did.",
    needs_vocabulary=False,
)
def template_lacks_tools(context: RuleContext) -> Iterator[Finding]:
    if "tools" not in context.options.uses:
        return
    hurts, fix = "Everyone who gives it tools.", "Take a template for tools from the model's makers, or another model."
    if context.template is None and not any(each.own_template for each in context.loaded):
        yield finding("warning", "The model has no chat template, so it cannot be given tools.", hurts, fix, {})
    for each in for_tools(context):
        given, call = each.study.cell("a tool"), each.study.cell("a call")
        if given is None and call is None:
            message = f"{each.subject} never reads `tools` or `tool_calls`, so the model sees neither."
            yield finding("warning", message, hurts, fix, each.evidence(None))
        elif refused := next((c for c in (given, call) if c and c.rendering.fault == "forbidden"), None):
            violation = Violation("refused", f"raises {quoted(refused.rendering.message, 120)}", refused)
            yield each.finding("warning", violation, hurts, fix)
