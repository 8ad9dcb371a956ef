"""The chat template itself writes BOS twice, or writes the token that ends an answer twice.

A template that has `{{ bos_token }}` and also spells that token out gives two, whatever `add_special_tokens` is. That
is a warning. An `eos_token` after a turn's end that is the same token is a note, and a warning under `--use training`.

Healthy look-alike: a turn's end that another token follows, and a BOS that the tokenizer adds, which `double-bos`
reports.
"""

import re
from collections.abc import Iterator

from vocabdb.chat.properties import Violation
from vocabdb.chat.templates import closing_markers, role_tokens
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import for_chats, raised
from vocabdb.text import quoted


@rule(
    no_repair="A cure would change prompts that render today, and the model may have been trained on those.",
    needs_vocabulary=False,
)
def template_doubles_marker(context: RuleContext) -> Iterator[Finding]:
    bos = role_tokens(context.model_files).get("bos_token")
    ends = closing_markers(context.conversation, context.model_files.tokenizer)[-1:]
    for each in for_chats(context):
        for token in dict.fromkeys(filter(None, [bos, *ends])):
            twice = rf"{re.escape(token)}\s*{re.escape(token)}"
            pattern = re.compile(rf"\A\s*{twice}" if token == bos and token not in ends else twice)
            cells = each.study.rendered("a question", "a question after a system message", "an answer")
            for cell, found in [(cell, found) for cell in cells if (found := pattern.search(cell.rendering.text))][:1]:
                yield each.finding(
                    raised(context, "training") if token in ends else "warning",
                    Violation("doubled", f"writes {quoted(token)} twice in a row", cell, found.end() - 1),
                    hurts="Everyone who chats or trains with it, unless the model was trained so.",
                    fix="Take one of the two out of the template.",
                    tokens=[token],
                )
