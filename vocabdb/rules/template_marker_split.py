"""A marker in the chat template is not a single token.

A template copied from another model brings markers such as `<|im_start|>` that this vocabulary lacks. They are
cut into pieces of plain text, so the model has no one token to stop at, and any user can type them.

Healthy look-alike: markers that were meant as plain text, such as Llama 2's `[INST]`.
"""

import re
from collections.abc import Iterator

from vocabdb.display import counted, listed, quoted
from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = ("<|im_end|> in the output", "prints <|im_end|>", "does not stop")
_MARKER = re.compile(r"<[|｜][^<>|｜\s'\"{}]{1,40}[|｜]>|<(?:start|end)_of_\w+>")


def check(subject: Subject) -> Iterator[Report]:
    # A model's own code may define tokens that no file lists.
    if not subject.bundle.templates or subject.bundle.config.has_custom_code:
        return
    template = subject.bundle.templates[0]
    text = subject.conversation.text if subject.conversation else template.template
    whole = {token.token for token in subject.tokenizer.layer}
    suspects = [marker for marker in dict.fromkeys(_MARKER.findall(text)) if marker not in whole]
    pieces = {marker: subject.encoder.encode(marker) for marker in suspects}
    known = subject.tokenizer.ids_of(suspects)
    if split := {marker: ids for marker, ids in pieces.items() if known.get(marker) not in ids}:
        examples = [f"{quoted(marker)} becomes {counted(len(ids), 'token')}" for marker, ids in split.items()]
        yield Report(
            "warning",
            f"The template in {template.file} uses markers that are not tokens: {listed(examples)}.",
            hurts="Chat users and fine-tuners, unless the model was trained on the pieces.",
            fix="Use the model's own template, or add the markers as special tokens and train them.",
            evidence={"file": template.file, "tokens": list(split), "encoded_as": split},
        )
