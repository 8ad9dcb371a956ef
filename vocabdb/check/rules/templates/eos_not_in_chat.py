"""The tokenizer's EOS is not what ends an answer in a chat.

Trainers look for the EOS: they train on it, cut a generated answer at it, and take an answer without it for unfinished.
Where the template ends an answer with another token, the fine-tune may never learn to stop. It is a note, and a warning
under `--use training`.

Healthy look-alike: a base model that carries a template, as long as it is not trained on chats.
"""

from collections.abc import Iterator

from vocabdb.chat.properties import Violation
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import for_chats, raised
from vocabdb.edits.configs import set_role_token
from vocabdb.text import quoted


@rule(
    no_repair="The tokenizer or the template writes the EOS elsewhere, so another one would change those texts.",
    repairs=("special-ids", "stops"),
)
def eos_not_in_chat(context: RuleContext) -> Iterator[Finding]:
    eos = context.model_files.role("eos")
    if not context.generates:
        return
    for each in for_chats(context):
        if eos is None or not eos.token or not context.turn_ends:
            return
        end = context.turn_ends[-1].token
        for cell in each.study.rendered("an answer"):
            place = cell.rendering.text.find(cell.fields[-1].mark)
            if place >= 0 and eos.token not in cell.rendering.text[place:]:
                words = f"ends an answer with {quoted(end)}, never with the EOS, {quoted(eos.token)}"
                yield each.finding(
                    raised(context, "training"),
                    Violation("eos", words, cell, place),
                    hurts="Fine-tuners whose trainer looks for the EOS: the model may never learn to stop.",
                    fix=f"Set eos_token to {quoted(end)} in tokenizer_config.json, or give the trainer that token.",
                    edit=set_role_token("eos", end) if _is_free_to_change(context) else None,
                    tokens=[end, eos.token],
                )


def _is_free_to_change(context: RuleContext) -> bool:
    """Return whether `fix` can make another token the EOS without changing the ids of any text or chat.

    A GGUF's EOS is left alone, since nobody trains a GGUF.
    """
    is_written = context.in_template("eos_token") or context.tokenizer.pipeline.bos_and_eos()[1]
    return not is_written and not context.tokenizer.is_self_contained
