"""The rules on valid forms of message, such as `content: null`, on which a chat template raises or errs."""

from collections.abc import Iterator
from typing import Literal

from vocabdb.chat.applying import DROPS_NULLS
from vocabdb.chat.matrix import TOOL_TOPICS
from vocabdb.chat.properties import Violation, refused_chats, shape_violations
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, Severity
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import Studied, causes, for_chats, for_tools, raised, require_followed
from vocabdb.edits.templates import guard_content, take_both_shapes
from vocabdb.text import listed

_SERVERS = "llama-server, vLLM and SGLang"


def _violations_of_shape(
    context: RuleContext, kind: Literal["crash", "mangling"]
) -> Iterator[tuple[Studied, Violation]]:
    """Yield (template, fault) for the valid message formats, such as `content: null`, that a chat template mishandles.

    `kind` selects crashes or garbled output. Chats with tools are tried on the template for tools. Tool-call arguments
    as a string or a mapping are left to the rule `tool-arguments-shape`.
    """
    for templates, has_tools in ((for_chats, False), (for_tools, True)):
        for each in templates(context):
            found = (
                violation
                for violation in shape_violations(each.study)
                if (violation.kind == "crash") == (kind == "crash") and _counts(violation, has_tools, context)
            )
            yield from ((each, violation) for violation in causes(found))
            require_followed(each.study, "tool shape" if has_tools else "shape")


def _counts(violation: Violation, has_tools: bool, context: RuleContext) -> bool:
    """Return whether to report a chat template's failure on a message format, in the pass with or without tools.

    A failure on a null field, such as `content: null`, is not reported if every loader that the user named strips such
    fields.
    """
    releases = [version for _, version in context.versions_of("transformers")]
    drops_nulls = bool(releases) and len(releases) == len(context.options.loaders) and min(releases) >= DROPS_NULLS
    has_null = any(value is None for message in violation.cell.chat["messages"] for value in message.values())
    topic = violation.cell.topic
    return (topic in TOOL_TOPICS) == has_tools and topic != "arguments" and not (has_null and drops_nulls)


def _severity_of_shape(context: RuleContext, violation: Violation) -> Severity:
    return raised(context, "tools") if violation.cell.topic in TOOL_TOPICS else "note"


@rule(
    no_repair="The files do not tell what the template should write for such a message.",
    needs_vocabulary=False,
)
def template_crashes(context: RuleContext) -> Iterator[Finding]:
    """The chat template crashes on a valid form of message that clients send.

    A tool call with null content, an empty list of calls and a tool with no parameters are all valid in the OpenAI API.
    From 5.24 on, transformers drops a null before it renders; older releases, and many servers, do not. It is a note,
    and under `--use tools` a warning if the chat has tools. A crash on a plain chat is always a warning.

    Healthy look-alike: `raise_exception`, which `template-refuses` reports.
    """
    for each, violation in _violations_of_shape(context, "crash"):
        lacks_content = any(message.get("content") is None for message in violation.cell.chat["messages"])
        yield each.finding(
            "warning" if violation.cell.topic == "plain" else _severity_of_shape(context, violation),
            violation,
            hurts="Everyone whose client sends such a message: the request fails.",
            fix="Write `(message.content or '')` there."
            if lacks_content
            else "Have the template test for such a message.",
            edit=guard_content(each.template, violation.cell) if lacks_content else None,
        )


@rule(no_repair="The model may never have been trained on such a chat.", needs_vocabulary=False)
def template_refuses(context: RuleContext) -> Iterator[Finding]:
    """The chat template raises an error, on purpose, on a chat that clients send.

    An agent's second request fails if the model made two calls in one turn and the template takes only one. The same
    goes for whatever else a client sends back, such as text beside a call. It is a note, and under `--use tools` a
    warning if the chat has tools.

    Healthy look-alike: a template that refuses a role that it does not know, or a system message that is not the first.
    """
    for templates, has_tools in ((for_chats, False), (for_tools, True)):
        for each in templates(context):
            refused = [cell for cell in refused_chats(each.study) if (cell.topic in TOOL_TOPICS) == has_tools]
            if not refused:
                continue
            names = [cell.name for cell in refused]
            others = f" It also refuses a chat with {listed(names[1:], 4)}" if names[1:] else ""
            words = f'raises "{refused[0].rendering.message[:120].rstrip(".")}"{"." if others else ""}{others}'
            yield each.finding(
                raised(context, "tools") if has_tools else "note",
                Violation("refused", words, refused[0]),
                hurts=f"Callers that pass OpenAI's strings to transformers. {_SERVERS} parse them first."
                if names == ["tool arguments as a string"]
                else "Everyone whose client sends such a chat: the request fails.",
                fix="Send one call in each turn, as with parallel_tool_calls=false."
                if names == ["parallel calls"]
                else "Have the client send what the template takes.",
                shapes=names,
            )


@rule(
    no_repair="That chat renders today, so a cure would change its prompt, which `fix` never does.",
    needs_vocabulary=False,
)
def template_garbles_shape(context: RuleContext) -> Iterator[Finding]:
    """The chat template mangles a valid form of message that clients send, though it renders the usual form well.

    Content as a list of parts comes out as Python prints a list, a null as the word None, or the text beside a tool
    call not at all. There is no error. It is a note, and under `--use tools` a warning if the chat has tools.

    Healthy look-alike: a template that refuses that shape of message with `raise_exception`. One that never mentions a
    part's `text` is at fault with parts only if it silently leaves out a tool's result.
    """
    for each, violation in _violations_of_shape(context, "mangling"):
        yield each.finding(
            _severity_of_shape(context, violation),
            violation,
            hurts="Everyone whose client sends such a message: the model gets other text than they wrote.",
            fix="Have the template test for such a message, or convert the messages before it sees them.",
        )


@rule(
    no_repair="That chat renders today, so a cure would change its prompt, which `fix` never does.",
    needs_vocabulary=False,
)
def tool_arguments_shape(context: RuleContext) -> Iterator[Finding]:
    """The chat template takes a tool call's arguments as a mapping or as a JSON string, but fails on the other.

    transformers documents a mapping, and the OpenAI API sends a string. On the other shape the template crashes, or
    escapes the string a second time. It is a note, and a warning under `--use tools`.

    Healthy look-alike: llama-server, vLLM and SGLang parse a string before they render, so behind them a template needs
    only take a mapping.
    """
    for each in for_tools(context):
        for violation in (
            violation for violation in shape_violations(each.study) if violation.cell.topic == "arguments"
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
