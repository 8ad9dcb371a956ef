"""A chat model has no chat template.

Its stop token is one that only ends the turns of a chat, so it was trained on chats. With no template, transformers
raises an error, and llama.cpp falls back to ChatML, whatever the model learned. A conversion often loses a template
that lay in a file of its own.

Healthy look-alike: a base model, which stops at the end of a text, and a model of Ollama's with a Go template.
"""

import re
from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.compare.settings import records_templates
from vocabdb.text import quoted

_TURN_ENDS = (
    "<|im_end|>",
    "<|eot_id|>",
    "<end_of_turn>",
    "<|end|>",
    "<|eot|>",
    "<|END_OF_TURN_TOKEN|>",
    "<turn|>",
    "<|return|>",
)
_CHAT_NAME = re.compile(r"(?i)(?<![a-z])(instruct|chat|it)(?![a-z]).*\.gguf")


@rule(no_repair="The files do not hold it. `fix --trust MODEL` copies it from an intact model.")
def template_missing(context: RuleContext) -> Iterator[Finding]:
    files = context.model_files
    if files.templates or not _should_have_one(context):
        return
    ends = [claim for claim in files.claims if claim.role == "eos" and claim.token in _TURN_ENDS]
    if ends or _CHAT_NAME.search(files.primary.name):
        sign = f"it stops at {quoted(ends[0].token or '')}, which ends a turn" if ends else "its file's name says so"
        yield finding(
            "warning",
            f"The model has no chat template, though it is a chat model: {sign}.",
            hurts="Everyone who chats with it: the request fails, or gets another model's format.",
            fix="Copy the template from the model's source.",
            evidence={"file": ends[0].claimed_by if ends else files.primary.name, "key": "chat_template"},
        )


def _should_have_one(context: RuleContext) -> bool:
    """Return whether a chat model of this kind would keep a template in its files, and no other rule misses it."""
    files = context.model_files
    if context.is_embedder or files.config.has_custom_code or not records_templates(context.model):
        return False
    if context.options.base and context.options.base.model_files.templates:  # `differs-from-base` reports the loss
        return False
    has_go_template = any(each.own_template and not each.loader.is_real for each in context.loaded)
    return not has_go_template and all(file.format != "tekken" for file in files.files)
