"""The chat template takes a tool call's arguments as a mapping or as a JSON string, but fails on the other.

transformers documents a mapping, and the OpenAI API sends a string. On the other shape the template crashes, or escapes
the string a second time. It is a note, and a warning under `--use tools`.

Healthy look-alike: llama-server, vLLM and SGLang parse a string before they render, so behind them a template needs
only take a mapping.
"""

from collections.abc import Iterator

from vocabdb.chat.properties import shapes
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.templates import (
    for_tools,
    raised,
    require_followed,
)
from vocabdb.edits.templates import take_both_shapes

ERROR_TEXTS = (
    "Can only get item pairs from a mapping",
    "'str object' has no attribute 'items'",
    'can only concatenate str (not "dict") to str',
    "arguments are double escaped",
)
SYMPTOMS = (
    "function arguments are JSON encoded twice",
    "backslashes in tool call arguments",
    "arguments as string or dict",
)
NO_REPAIR = "That chat renders today, so a cure would change its prompt, which `fix` never does."
NEEDS_VOCABULARY = False
_SERVERS = "llama-server, vLLM and SGLang"


def check(context: RuleContext) -> Iterator[Finding]:
    for each in for_tools(context):
        for violation in (
            violation for violation in shapes.violations(each.study) if violation.cell.topic == "arguments"
        ):
            yield each.finding(
                raised(context, "tools"),
                violation,
                hurts=f"Callers and data sets that pass OpenAI's strings to transformers. {_SERVERS} parse them first."
                if "string" in violation.cell.name
                else f"Callers that follow transformers' documentation, and users of {_SERVERS}, which pass a mapping.",
                fix="Test `arguments is string` in the template. Print a string as it is, and a mapping with `tojson`.",
                edit=take_both_shapes(each.template, violation.cell) if violation.kind == "crash" else None,
            )
        require_followed(each.study, "arguments")
