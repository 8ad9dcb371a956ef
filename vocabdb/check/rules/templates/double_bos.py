"""The chat template and the tokenizer each add BOS.

`apply_chat_template(tokenize=True)` knows this, but rendering to a string and encoding that afterwards
starts the prompt with two BOS tokens, which the model never saw.

Healthy look-alike: Llama, Mistral and Gemma all do it, which is why this is a note. Qwen has no BOS.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.text import quoted


@rule()
def double_bos(context: RuleContext) -> Iterator[Finding]:
    before, _ = context.tokenizer.pipeline.bos_and_eos()
    token = context.tokenizer.name_at(before[0]) if before and context.model_files.templates else None
    if token and context.template and context.conversation and context.conversation.text.lstrip().startswith(token):
        yield finding(
            "note",
            f"The template starts with {quoted(token)} ({before[0]}), and encoding adds another.",
            hurts="Anyone who renders the template to a string and then encodes it with the defaults.",
            fix="Encode rendered chats with add_special_tokens=False.",
            evidence={"file": context.template.file, "ids": before[:1], "tokens": [token]},
        )
