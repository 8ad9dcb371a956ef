"""The rules on how a prompt relates to the answered chat that follows from it."""

from collections.abc import Iterator

from vocabdb.chat.properties import left_open, prefix_violations
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    for_chats,
    raised,
)


@rule(
    no_repair="A cure would change prompts that render today, and the model may have been trained on those.",
    needs_vocabulary=False,
)
def history_rewritten(context: RuleContext) -> Iterator[Finding]:
    """The chat template renders earlier text differently once an answer or a further turn is added.

    A prompt is then not the start of the answered chat, or of the next prompt, so a server cannot reuse its cache from
    that place on. A trainer that masks the prompt by its length masks the wrong tokens, and teaches a form that
    inference never shows. Text and ids are both compared. It is a note, and a warning under `--use training`.

    Healthy look-alike: a thinking model that drops the reasoning of earlier answers.
    """
    tokenizer = context.model_files.tokenizer
    encode = (lambda texts: context.encode(*texts)) if tokenizer and not tokenizer.settings.cannot_encode else None
    for each in for_chats(context):
        if violation := next(prefix_violations(each.study, encode), None):
            yield each.finding(
                raised(context, "training"),
                violation,
                hurts="Trainers that mask the prompt by its length, and servers that cache prefixes.",
                fix="End the prompt where a token ends, such as before the space."
                if violation.kind == "ids"
                else "Make the template start each answer with exactly the text of the generation prompt.",
            )


@rule(needs_vocabulary=False)
def prompt_leaves_open(context: RuleContext) -> Iterator[Finding]:
    """The generation prompt opens the reasoning with a tag such as `<think>`, and leaves it to the model to close.

    The output then has `</think>` and no `<think>`. A parser that waits for the opening tag shows the reasoning as the
    answer, and a reward that wants both tags is never given. Makers do this on purpose, so it is always a note.

    Healthy look-alike: a prompt that opens the reasoning and closes it again, to turn thinking off.
    """
    for each in for_chats(context):
        for violation in filter(None, map(left_open, each.study.rendered("a question"))):
            yield each.finding(
                "note",
                violation,
                hurts="Parsers and rewards that look for the opening tag in the output.",
                fix="Tell the parser that the output starts inside the reasoning.",
            )
