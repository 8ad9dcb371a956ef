"""A marker in the chat template is not a single token.

A template copied from another model brings markers such as `<|im_start|>` that this vocabulary lacks. They
are cut into pieces of plain text, so the model has no one token to stop at, and any user can type them.

Healthy look-alike: markers that were meant as plain text, such as Llama 2's `[INST]`.
"""

import re
from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.errors import CannotEncodeError
from vocabdb.output.display import counted, listed, quoted

ERROR_TEXTS = ("<|im_end|> in the output", "prints <|im_end|>", "does not stop")
_MARKER = re.compile(r"<[|｜][^<>|｜\s'\"{}]{1,40}[|｜]>|<(?:start|end)_of_\w+>|</?s>|<[be]os>")
_MARKERS_TRIED = 50


def check(context: RuleContext) -> Iterator[Finding]:
    if not context.model_files.templates or context.has_unlisted_tokens:
        return
    template = min(context.model_files.templates, key=lambda template: template.name != "default")
    # Rendering shows markers that are put together from parts, and the source those of other branches.
    source = re.sub(r"(?s)\{#.*?(#\}|$)", "", template.template)
    text = (context.conversation.text if context.conversation else "") + source
    whole = {token.token for token in context.tokenizer.layer}
    suspects = [marker for marker in dict.fromkeys(_MARKER.findall(text)) if marker not in whole]
    known = context.tokenizer.ids_of(suspects)
    pieces = {marker: _encoded(marker, context) for marker in suspects[:_MARKERS_TRIED]}
    if split := {m: ids for m, ids in pieces.items() if m not in known or (ids and known[m] not in ids)}:
        examples = [
            quoted(marker) + (f" becomes {counted(len(ids), 'token')}" if ids else "") for marker, ids in split.items()
        ]
        yield finding(
            "warning",
            f"The template in {template.file} uses markers that are not tokens: {listed(examples)}.",
            hurts="Chat users and fine-tuners, unless the model was trained on the pieces.",
            fix="Use the model's own template, or add the markers as special tokens and train them.",
            evidence={"file": template.file, "tokens": list(split), "encoded_as": split},
        )


def _encoded(marker: str, context: RuleContext) -> list[int]:
    """Empty if the files do not hold enough to tell."""
    try:
        return context.encoder.encode(marker)
    except CannotEncodeError:
        return []
