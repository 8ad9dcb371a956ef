"""Several ids have the same bytes.

This is healthy. Byte fallback gives every byte a `<0xNN>` piece, beside the ordinary token for the same character,
and an added token can repeat a base one. It trips consumers that key a table by bytes, or that assume GPT-2's
byte-level spelling: constrained decoders, tries and samplers.

Healthy look-alike: every byte-fallback model, which is why this is a note.
"""

from collections.abc import Iterator
from contextlib import suppress

from vocabdb.display import counted, listed, quoted
from vocabdb.errors import CannotEncodeError
from vocabdb.rules._subject import EXAMPLES_KEPT, Report, Subject
from vocabdb_ingest.parts import Duplicate

ERROR_TEXTS = (
    "Duplicate word in vocabulary",
    "Byte decoder is missing bytes",
    "duplicate token",
    "byte_decoder",
)


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    if not tokenizer.duplicates:
        return
    groups = sorted(tokenizer.duplicates, key=lambda group: (group.bytes != b"\n", not group.bytes.isascii()))
    example = groups[0]
    rows = tokenizer.rows_at(token_id for group in groups for token_id in group.ids)
    kinds = {row["kind"] for row in rows.values()}
    cause = ""
    if "byte" in kinds:
        cause = " This is byte fallback (<0xNN> pieces), not GPT-2's byte-level spelling, and it is healthy."
    elif "added" in kinds:
        cause = " Added tokens repeat base ones."
    produced = _produced_id(example, subject)
    spellings = listed([f"{i} ({quoted(rows[i]['token'])})" for i in example.ids]).replace(", ", " and ", 1)
    yield Report(
        "note",
        f"{counted(len(groups), 'byte string has', 'byte strings have')} several ids: {quoted(example.bytes)} is {spellings}"
        + ("." if produced is None else f", and the encoder produces {produced}.")
        + cause,
        hurts="Samplers and constrained decoders that key tokens by bytes, or that undo GPT-2's byte table.",
        fix="Map each byte string to a list of ids. `vocabdb export MODEL` writes the id-to-bytes table.",
        evidence={
            "groups": len(groups),
            "ids": sorted(rows),
            "examples": [{"bytes": group.bytes.hex(), "ids": group.ids} for group in groups[:EXAMPLES_KEPT]],
            "produced": produced,
        },
    )


def _produced_id(group: Duplicate, subject: Subject) -> int | None:
    with suppress(CannotEncodeError, UnicodeDecodeError):
        text = group.bytes.decode()
        has_added = any(token.id in group.ids for token in subject.tokenizer.added_tokens)
        encoder = subject.skeleton if len(text) == 1 or has_added else subject.encoder
        for context in (text, f"1{text}1"):
            if found := [token_id for token_id in encoder.encode(context) if token_id in group.ids]:
                return found[-1]
    return None
