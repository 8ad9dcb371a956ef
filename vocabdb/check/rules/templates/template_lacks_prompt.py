"""The chat template ignores `add_generation_prompt`, though its assistant turns open with a header.

The prompt then stops before that header. The model has to write it by itself, and may write the user's next words.

Healthy look-alike: Mistral and Llama 2, whose answers have no header. A template that writes the header whatever
the flag says is a note, and a warning under `--use training`.
"""

import json
import re
from collections.abc import Iterator
from itertools import combinations

from vocabdb.chat.conversation import Conversation, shared_start
from vocabdb.chat.properties import Violation
from vocabdb.chat.templates import markers_in, role_tokens
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import for_chats, for_tools, raised
from vocabdb.edits.configs import replace_template
from vocabdb.edits.draft import Edit
from vocabdb.text import quoted
from vocabdb_ingest import ChatTemplate

_NAMES_THE_ANSWERER = re.compile(r"(?i)assistant|response|answer|(?<![a-z])(model|(chat)?bot|gpt|ai)(?![a-z])")


@rule(
    no_repair="The template closes the chat before the place where the header belongs, or its prompts would change.",
    needs_vocabulary=False,
    repairs=("chat",),
)
def template_lacks_prompt(context: RuleContext) -> Iterator[Finding]:
    context.require_conversation()
    chat = context.conversation
    template = context.template
    if template is None or chat is None or not chat.prompt or not context.generates:
        return
    if chat.prompt != chat.unprompted:
        yield from _after_a_result(chat.prompt[len(shared_start(chat.prompt, chat.unprompted)) :], context)
        return
    if (
        header := chat.after_answers[1].removeprefix(shared_start(*chat.after_answers))
    ).strip() and chat.end_of_prompt.endswith(header):
        words = "ends every chat with the header of a further answer, also with add_generation_prompt=False"
        hurts = "Fine-tuners: each example ends in an empty turn. And anyone who continues a last message."
        yield from _unasked_header("an answer", words, hurts, context)
    elif _NAMES_THE_ANSWERER.search(chat.end_of_prompt):
        words = "opens an answer after every question, so add_generation_prompt changes nothing"
        hurts = "Fine-tuners whose trainer finds the answer's header by that flag: some refuse the model."
        yield from _unasked_header("a question", words, hurts, context)
    between = chat.before_answer
    end = chat.end_of_prompt.rstrip()
    eos = role_tokens(context.model_files).get("eos_token", "")
    # Some templates close the whole chat with EOS, where a further turn would begin.
    end = end if between.startswith(end) else end.removesuffix(eos).rstrip()
    if between.startswith(end) and (header := between.removeprefix(end).lstrip()):
        yield finding(
            "warning",
            f"The template in {template.file} opens an answer with {quoted(header)}, "
            "but with add_generation_prompt=True the prompt stops before that.",
            hurts="Everyone who generates from a chat, and trainers that look for the header.",
            fix=f"End the template with: {{% if add_generation_prompt %}}{{{{ {quoted(header, 400)} }}}}{{% endif %}}",
            evidence={"file": template.file, "header": header, "text": chat.prompt},
            edit=_repair(chat, template),
        )


def _unasked_header(chat: str, words: str, hurts: str, context: RuleContext) -> Iterator[Finding]:
    """Yield the finding for a template that ends the test `chat` with an answer's header, whatever the flag says."""
    for each in for_chats(context):
        for cell in each.study.rendered(chat):
            yield each.finding(
                raised(context, "training"),
                Violation("always", words, cell, len(cell.rendering.text) - 1),
                hurts=hurts,
                fix="Write the header before each answer, and at the end only under {% if add_generation_prompt %}.",
            )


def _after_a_result(header: str, context: RuleContext) -> Iterator[Finding]:
    """Yield a finding if the generation prompt lacks the assistant's `header` when the last message is a tool's result.

    Some templates continue the tool call's turn there, with no header. If such a template does write a header once the
    answer is in the chat, only training is harmed.
    """
    opening = markers_in(header, None)[:1]
    for each in for_tools(context):
        for prompt, answered in combinations(each.study.rendered("a result", "an answer after a result"), 2):
            span = answered.span_of(answered.fields[-1])
            size = len(prompt.rendering.text)
            gap = (
                answered.rendering.text[size : span[0]]
                if span and answered.rendering.text.startswith(prompt.rendering.text)
                else ""
            )
            if not (span and opening and opening[0] in gap) or "think" in opening[0]:
                continue
            violation = Violation(
                "header", f"ends the prompt before {quoted(gap)}, which opens the answer", prompt, size - 1
            )
            _, has_header, since_header = prompt.rendering.text.rpartition(gap)
            edges = [*opening, *markers_in(answered.rendering.text[span[1] :], None)[:1]]
            if has_header and not any(marker in since_header for marker in edges):
                hurts = "Fine-tuners: their examples get a second header in a turn that is still open."
                yield each.finding(
                    raised(context, "training"), violation, hurts=hurts, fix="Leave the assistant's header out there."
                )
            else:
                hurts = "Everyone who uses tools: the model has to write its own header."
                fix = "Write the header whenever add_generation_prompt is set."
                yield each.finding("warning", violation, hurts=hurts, fix=fix)


def _repair(chat: Conversation, template: ChatTemplate) -> Edit | None:
    if not chat.before_answer.startswith(chat.end_of_prompt):
        return None
    # The last space belongs to the answer's first token.
    header = json.dumps(chat.before_answer.removeprefix(chat.end_of_prompt).rstrip(" "), ensure_ascii=False)
    ending = f"{{% if add_generation_prompt %}}{{{{ {header} }}}}{{% endif %}}"
    return replace_template(template, template.template.removesuffix("\n") + ending)
