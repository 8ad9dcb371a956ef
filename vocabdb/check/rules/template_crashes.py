"""The chat template crashes on a valid form of message that clients send.

A tool call with null content, an empty list of calls and a tool with no parameters are all valid in the OpenAI API.
From 5.24 on, transformers drops a null before it renders; older releases, and many servers, do not. It is a note, and
under `--use tools` a warning if the chat has tools. A crash on a plain chat is always a warning.

Healthy look-alike: `raise_exception`, by which a template says that it does not support a shape of message.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.shapes import severity_of_shape, violations_of_shape
from vocabdb.edits.templates import guard_content

ERROR_TEXTS = (
    'can only concatenate str (not "NoneType") to str',
    "'NoneType' object is not iterable",
    "argument of type 'NoneType' is not iterable",
    "'dict object' has no attribute 'content'",
    "'None' has no attribute",
    "object of type 'NoneType' has no len()",
    "list object has no element 0",
    'can only concatenate str (not "list") to str',
)
SYMPTOMS = (
    "fails when content is None or null",
    "error on an assistant message with tool_calls",
    "server returns 500 on a tool call",
)
NO_REPAIR = "The files do not tell what the template should write for such a message."
NEEDS_VOCABULARY = False


def check(context: RuleContext) -> Iterator[Finding]:
    for each, violation in violations_of_shape(context, "crash"):
        lacks_content = any(message.get("content") is None for message in violation.cell.chat["messages"])
        yield each.finding(
            "warning" if violation.cell.topic == "plain" else severity_of_shape(context, violation),
            violation,
            hurts="Everyone whose client sends such a message: the request fails.",
            fix="Write `(message.content or '')` there."
            if lacks_content
            else "Have the template test for such a message.",
            edit=guard_content(each.template, violation.cell) if lacks_content else None,
        )
