"""The comparison of a model's chat template with its base model's, for the rule `differs-from-base`."""

from collections.abc import Iterator

from vocabdb.chat.conversation import OPEN_CHATS
from vocabdb.chat.templates import default_template, studied
from vocabdb.chat.texts import added_prose, prose_in
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rules.templates.studied import Studied
from vocabdb.compare.chats import ChatChanges, template_changes, with_one_tokenizer
from vocabdb.compare.settings import is_conversion, records_templates
from vocabdb.edits.configs import set_template
from vocabdb.evidence import Evidence
from vocabdb.text import listed, quoted
from vocabdb_ingest import TOKENIZER_CONFIG, ChatTemplate, Model, value_key

_HURTS = "Chat users, unless the model was trained with this format."


def template_findings(base: Model, context: RuleContext) -> Iterator[Finding]:
    """Yield a finding if the checked model has lost or changed the chat template of its `base` model.

    If the user did not name the base with `--against`, there is no repair, and a change that may be intended is no
    warning.
    """
    wanted, own = default_template(base.model_files.templates), context.template
    if wanted is None or (own is None and not (context.options.base and records_templates(context.model))):
        return
    file = own.file if own else _place_for_a_template(context)
    fix = f"Copy the template of {base.name}."
    edit = set_template(wanted.template, [file]) if context.options.base else None
    evidence: Evidence = {
        "file": file,
        "key": "chat_template",
        "template_hash": value_key(own.template) if own else None,
    }
    if own is None:
        message = f"{base.name} has a chat template, and this model has none."
        yield finding("warning", message, _HURTS, fix, evidence, edit)
        return
    each = Studied(own, context.study)
    changes = template_changes(*with_one_tokenizer(base.model_files, context.model_files))
    if hidden := _hidden_prose(base, wanted, each, changes):
        prose, location = hidden
        message = (
            f"{each.subject} renders plain chats as that of {base.name} does, but also holds {quoted(prose, 120)}."
        )
        hurts = "Everyone who chats, once its condition is met. No test chat made the template print it."
        yield finding("warning", message, hurts, f"Read that line. {fix}", evidence | each.evidence(location), edit)
    elif changes.prompts:
        first = changes.prompts[0]
        added = "" if first.b.startswith("(fails") else added_prose(first.a, first.b, first.a)
        yield finding(
            "warning" if _must_be_kept(base, context) else "note",
            f"{each.subject} does not render {listed([change.name for change in changes.prompts], 1)} "
            f"as that of {base.name} does.{f' It adds {quoted(added, 120)}.' if added else ''}",
            _HURTS,
            fix,
            {**evidence, "prompts": {base.name: first.a, file: first.b}},
            edit,
        )
    elif changes.unknown:
        message = f"{each.subject} may not do what that of {base.name} does: {changes.unknown}."
        yield finding("note", message, _HURTS, f"Compare the two with `vocabdb diff`. {fix}", evidence, edit)


def _place_for_a_template(context: RuleContext) -> str:
    primary = context.model_files.primary
    return primary.name if primary.format == "gguf" else TOKENIZER_CONFIG


def _must_be_kept(base: Model, context: RuleContext) -> bool:
    """Return whether the user named the base, and the model is its conversion or now renders no plain chat."""
    if context.options.base is None:
        return False
    if context.conversation is None:
        return True
    return bool(base.model_files.tokenizer and context.model_files.tokenizer) and is_conversion(base, context.model)


def _hidden_prose(base: Model, wanted: ChatTemplate, own: Studied, changes: ChatChanges) -> tuple[str, int] | None:
    """Return prose that the template `own` holds but prints in no test chat, with its location in the source, or None.

    The prose must have three or more words that the base model's template, `wanted`, lacks. The result is also None if
    plain chats render differently, or if a word in a message triggers a branch, which `hidden-instruction` reports.
    """
    if own.study.triggers or any(change.name in OPEN_CHATS for change in changes.prompts):
        return None
    theirs = studied(base.model_files, wanted)
    known = " ".join([wanted.template, *(cell.rendering.text for cell in theirs.cells)])
    return next(
        ((text.strip(), location) for text, location in own.study.unseen.items() if prose_in(text, known)[2:]), None
    )
