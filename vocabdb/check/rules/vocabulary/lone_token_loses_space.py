"""Decoding one id at a time drops each token's leading space.

The decoder takes off the space that the encoder put before the text, and cannot know that this id is not
the first. A streaming loop that calls `decode([id])` prints words with no spaces between them.

Healthy look-alike: Llama 2 and most SentencePiece models, which is why this is a note.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.encode.engines import sample_word
from vocabdb.text import quoted


@rule()
def lone_token_loses_space(context: RuleContext) -> Iterator[Finding]:
    word = sample_word(context.tokenizer) if context.tokenizer.scheme.is_exact else None
    if word is None:
        return
    token_id, text = word
    decoded = context.skeleton.decode([token_id])
    if decoded == text.removeprefix(" "):
        yield finding(
            "note",
            f"Id {token_id} is {quoted(text)} after other tokens, but decodes alone as {quoted(decoded)}.",
            hurts="Streaming loops that decode each id by itself.",
            fix="Decode with the ids before it (DecodeStream), or join bytes from `vocabdb export MODEL`.",
            evidence={"ids": [token_id], "text": text, "decoded": decoded},
        )
