"""With a ByteLevel decoder, an added token decodes to other bytes than it was encoded from.

Added tokens are matched as plain text, but decoded through the byte table. If every character of the token
is in that table, `café` comes back with a broken last byte, and `Ġx` as a space and an x.
"""

from collections.abc import Iterator

import pyarrow as pa

from vocabdb.check.context import RuleContext, token_evidence
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.text import counted, quoted
from vocabdb_ingest import LayerToken, Tokenizer, from_byte_level


def garbled_tokens(tokenizer: Tokenizer) -> list[tuple[LayerToken, bytes]]:
    """Return the added tokens that the ByteLevel decoder corrupts, such as `café`, each with its decoded bytes."""
    uses_table = bool(tokenizer.pipeline.find("ByteLevel", "decoder"))
    if not uses_table or tokenizer.format not in ("tokenizer.json", "vocab.json"):
        return []
    added = tokenizer.added_tokens
    decoded = from_byte_level(pa.array([token.token for token in added], pa.string())).to_pylist()
    return [(token, value) for token, value in zip(added, decoded, strict=True) if value != token.bytes]


@rule(no_repair="Such words belong in the vocabulary and merges, which changes how other text is cut.")
def added_token_garbled(context: RuleContext) -> Iterator[Finding]:
    if garbled := garbled_tokens(context.tokenizer):
        token, value = garbled[0]
        decoded = value.decode(errors="replace")
        yield finding(
            "warning",
            f"{counted(len(garbled), 'added token does', 'added tokens do')} not survive decoding: "
            f"{quoted(token.token)} ({token.id}) comes back as {quoted(decoded)}.",
            hurts="Anyone who decodes these tokens: accented letters turn into replacement characters.",
            fix="Do not make such words added tokens: put them in the vocabulary and merges, in byte-level spelling.",
            evidence=token_evidence([token for token, _ in garbled]) | {"text": token.token, "decoded": decoded},
        )
