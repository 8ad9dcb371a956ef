"""The pad token is also the only stop token.

This is harmless at inference. In training, a collator that masks the pad id masks every EOS too, and the
fine-tune never learns to stop. A model with no pad token is healthy; when you give it one, do not choose its EOS.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.output.display import quoted

ERROR_TEXTS = (
    "pad token is same as eos token",
    "never stops generating",
    "does not stop",
    "Asking to pad but the tokenizer does not have a padding token",
    "The pad_token_id and eos_token_id values of this tokenizer are identical",
    "Setting `pad_token_id` to `eos_token_id`",
    "never learns to stop",
)


def check(context: RuleContext) -> Iterator[Finding]:
    pad = context.model_files.role("pad")
    if pad is not None and pad.token and context.stop_ids == {pad.id}:
        yield finding(
            "note",
            f"{quoted(pad.token)} ({pad.id}) is both the pad token and the only stop token.",
            hurts="Fine-tuners whose collator masks the pad id: the model never learns to stop.",
            fix="Pad with another token, or mask by the attention mask.",
            evidence={"file": pad.claimed_by, "ids": [pad.id], "tokens": [pad.token]},
        )
