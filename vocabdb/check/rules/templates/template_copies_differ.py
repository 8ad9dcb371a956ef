"""Two copies of the chat template render one plain chat differently.

A tokenizer takes chat_template.jinja, or in old releases tokenizer_config.json; a processor, which vLLM asks first,
prefers processor_config.json and chat_template.json; llama.cpp takes the GGUF's. After an edit to one of them, training
and serving build different prompts.

Healthy look-alike: a vision model's copies, which differ only in how they handle images.
"""

from collections.abc import Iterator

from vocabdb.behaviour.compare import parting
from vocabdb.chat.matrix import MESSAGES
from vocabdb.chat.templates import default_template, studied
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_template
from vocabdb.text import quoted
from vocabdb_ingest import ChatTemplate


@rule(repairs=("chat",))
def template_copies_differ(context: RuleContext) -> Iterator[Finding]:
    first = context.template
    own = context.conversation
    files = {template.file for template in _copies(context)}
    for template in _copies(context):
        if first is None or template.template.strip() == first.template.strip():
            continue
        context.require_conversation()
        other = studied(context.model_files, template).conversation
        if own is None or other is None or MESSAGES[0]["content"] not in other.text:
            continue
        texts = (own.prompt, other.prompt) if own.prompt != other.prompt else (own.text, other.text)
        if texts[0] != texts[1]:
            start = parting(*texts)
            yield finding(
                "warning",
                f"The templates in {first.file} and {template.file} render one chat differently: "
                f"{'…' if start > 0 else ''}{quoted(texts[0][start:], 50)} against {quoted(texts[1][start:], 50)}.",
                hurts="Anyone who trains with one loader and serves with another, such as a tokenizer and a processor.",
                fix="Keep the template that the model was trained with, and copy it over the other.",
                evidence={
                    "files": [first.file, template.file],
                    "prompts": dict(zip((first.file, template.file), texts, strict=True)),
                },
                by_trust={
                    each.file: set_template(each.template, sorted(files - {each.file})) for each in (first, template)
                },
            )


def _copies(context: RuleContext) -> Iterator[ChatTemplate]:
    yield from filter(None, map(default_template, context.sides.template_copies()))
    for file, _ in context.vocabulary_files("gguf"):
        if template := default_template(file.details.templates):
            yield ChatTemplate(template.name, template.template, file.name)
