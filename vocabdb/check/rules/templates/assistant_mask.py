"""The chat template marks no answers for training, or marks them wrongly.

`return_assistant_tokens_mask` and `assistant_only_loss` take the loss mask from `{% generation %}` blocks. With none,
the mask is empty. A sound mask holds only answers, and includes the token that ends them, or the model never learns to
stop. The finding is a note. Under `--use training` it is a warning if there is no mask, and an error if the mask is
wrong.

Healthy look-alike: a mask that leaves out earlier answers, or includes an answer's header or the newline after its stop
token.
"""

from collections.abc import Iterator
from dataclasses import replace

from vocabdb.chat.properties import mask_violations
from vocabdb.chat.templates import closing_markers
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    for_chats,
    for_tools,
    raised,
)
from vocabdb.edits.templates import mark_answers

_TRL = " trl swaps in a template of its own where it knows this one, and else stops."


@rule(needs_vocabulary=False)
def assistant_mask(context: RuleContext) -> Iterator[Finding]:
    templates = (
        {each.template: each for each in (*for_chats(context), *for_tools(context))} if context.generates else {}
    )
    for each in templates.values():
        if violation := next(
            mask_violations(each.study, closing_markers(each.study.conversation, context.model_files.tokenizer)), None
        ):
            is_absent = not each.study.has_generation_block
            words = (
                "has no {% generation %} block, so `return_assistant_tokens_mask` finds no answer tokens"
                if is_absent
                else violation.words
            )
            yield each.finding(
                raised(context, "training", "warning" if is_absent else "error"),
                replace(violation, words=words),
                hurts="Fine-tuners who train on the answers alone." + (_TRL if is_absent else ""),
                fix="Put each answer, with its stop token, between {% generation %} and {% endgeneration %}.",
                edit=mark_answers(each.template),
            )
