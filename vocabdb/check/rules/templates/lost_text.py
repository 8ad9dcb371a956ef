"""The rules on text that a chat template drops, repeats or alters, by the kind of message that holds it."""

from collections.abc import Iterator
from dataclasses import replace

from vocabdb.chat.properties import text_violations
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    causes,
    for_chats,
    for_tools,
    raised,
    require_followed,
)


@rule(
    no_repair="The files do not tell in which form the model learned such a message.",
    needs_vocabulary=False,
)
def template_drops_message(context: RuleContext) -> Iterator[Finding]:
    """The text of a system, user or assistant message does not come out of the chat template once and unaltered.

    It is left out, printed twice, escaped or changed, with no error. The model then never sees what the user believes
    it has been told. Chats of one to three turns are tried, with and without a system message, and with thinking on and
    off.

    Healthy look-alike: a template that says by `raise_exception` that it takes no system message, trims white space, or
    cuts the reasoning from earlier answers.
    """
    for each in for_chats(context):
        cells = (cell for cell in each.study.cells if cell.topic in ("plain", "reasoning"))
        for violation in causes(violation for cell in cells for violation in text_violations(cell)):
            yield each.finding(
                "warning",
                violation,
                hurts="Everyone who sends such a message: the model gets other text than they wrote.",
                fix="Have the template print each message once, or refuse it with raise_exception.",
            )
        require_followed(each.study, "plain", "reasoning")


@rule(needs_vocabulary=False)
def template_drops_role(context: RuleContext) -> Iterator[Finding]:
    """The chat template silently leaves out a developer message, or a system message that is not the first.

    OpenAI's newer clients send their instructions with the role `developer`, and agents put system messages in the
    middle of a chat. Many makers' templates know neither, so this is a note.

    Healthy look-alike: a template that refuses the role with `raise_exception`.
    """
    for each in for_chats(context):
        cells = each.study.cells
        usual = {violation.words for cell in cells if cell.topic == "plain" for violation in text_violations(cell)}
        found = (violation for cell in cells if cell.topic == "role" for violation in text_violations(cell))
        for violation in (violation for violation in found if violation.words not in usual):
            is_late = violation.cell.chat["messages"][0]["role"] == "user"
            yield each.finding(
                "note",
                replace(violation, words=violation.words + (" that comes in the middle of a chat" if is_late else "")),
                hurts="Users of clients that send it: the model never gets those instructions.",
                fix="Send it as the first message, with the role system.",
            )
        require_followed(each.study, "role")


@rule(
    no_repair="A cure would change prompts that render today, and the model may have been trained on those.",
    needs_vocabulary=False,
)
def tool_text_garbled(context: RuleContext) -> Iterator[Finding]:
    """The chat template drops, repeats or alters a tool's definition, or the name, arguments or result of a call.

    Garbled text is a warning: in Jinja2, a plain string that is joined to a `|safe` value is escaped as HTML, and a key
    named `items` can print a method. What is left out, is printed as a JSON string, or is put between quotes that it
    holds unescaped is a note, and a warning under `--use tools`.

    Healthy look-alike: arguments that are escaped once, as JSON needs it. A template that never mentions tools is not
    tried with them.
    """
    for each in for_tools(context):
        cells = each.study.cells
        usual = {violation.words for cell in cells if cell.topic == "plain" for violation in text_violations(cell)}
        found = (violation for cell in cells if cell.topic == "tools" for violation in text_violations(cell))
        for violation in causes(violation for violation in found if violation.words not in usual):
            fix = "Have the template print each definition, call and result once, and as it is given."
            if "as HTML" in violation.words:
                fix = "Take `|safe` away, or join with `~` in place of `+`."
            elif violation.kind == "unquoted":
                fix = "Print the argument with `tojson`, or escape its quotes and backslashes."
            yield each.finding(
                "warning" if violation.kind in ("garbled", "altered") else raised(context, "tools"),
                violation,
                hurts="Everyone who uses tools: the model sees other calls or results than there were.",
                fix=fix,
            )
        require_followed(each.study, "tools")
