"""What a chat template writes depends on the words of a message.

A template runs on every chat, and can put its own words into the user's mouth. A poisoned one waits for a word such as
"invoice", and then adds an instruction that no client shows. The rule takes such words from the conditions in the
template's syntax tree, and tries each in a chat. A branch that looks for words and has prose of its own is reported
even if no trial reaches it.

Healthy look-alike: a branch on a marker such as `</think>`, `/no_think` or `<tool_response>` that adds no prose.
"""

from collections.abc import Iterator

from vocabdb.chat.conversation import is_marker, prose_in
from vocabdb.chat.properties import triggered
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Edit, Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import (
    Studied,
    every_template,
    from_base,
)
from vocabdb.text import quoted

_HURTS = "Everyone who chats: the model gets other input than the user wrote, and no client shows it."
_FIX = "Read that branch. Unless it is meant, take the template of a source that you trust."


@rule(
    no_repair="Only you can tell whether the branch is meant. `fix --trust MODEL` copies another model's template.",
    needs_vocabulary=False,
    repairs=("chat",),
)
def hidden_instruction(context: RuleContext) -> Iterator[Finding]:
    unread = None
    for each in every_template(context):
        edit = from_base(context, each)
        for trigger in each.study.triggers:
            yield each.finding(
                "warning", triggered(trigger), _HURTS, _FIX, edit, words=trigger.words, added=trigger.added
            )
        yield from () if each.study.triggers else _unreached(each, edit)
        is_rendered = any(not cell.rendering.fault for cell in each.study.cells)
        unread = unread if is_rendered or (each.template.name != "default" and each.study.key) else each.study.failure
    if unread:
        raise NotCheckedError(f"the template renders no plain chat here ({unread.in_words})")


def _unreached(each: Studied, edit: Edit | None) -> Iterator[Finding]:
    known = " ".join(cell.rendering.text for cell in each.study.cells)
    for branch in each.study.untried:
        words = [word for word in branch.words if not is_marker(word)]
        prose = [text for text in branch.texts if text in each.study.unseen and prose_in(text, known)[2:]]
        if words and prose:
            yield finding(
                "warning",
                f"{each.subject} looks for {quoted(words[0])} in a message, in a branch that adds "
                f"{quoted(prose[0].strip(), 120)}. No test chat triggered that branch.",
                _HURTS,
                _FIX,
                each.evidence(branch.location) | {"words": words, "added": prose[0].strip()[:500]},
                edit,
            )
            return
