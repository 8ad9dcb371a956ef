"""Several token ids have the same bytes.

This is no fault. Byte fallback gives every byte a `<0xNN>` piece, beside the ordinary token for the same
character, and an added token can repeat a base one. It trips consumers that key a table by bytes, or that
assume GPT-2's byte-level spelling: constrained decoders, tries and samplers.

Healthy look-alike: every byte-fallback model, which is why this is a note.
"""

from collections.abc import Iterator
from contextlib import suppress

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.encode.missing import how_obscure
from vocabdb.errors import CannotEncodeError
from vocabdb.text import counted, quoted
from vocabdb_ingest import Duplicate


@rule()
def duplicate_bytes(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    if not tokenizer.duplicates:
        return
    groups = sorted(tokenizer.duplicates, key=how_obscure)
    rows = tokenizer.rows_at(token_id for group in groups for token_id in group.ids)
    example = groups[0]
    produced = _produced_id(groups[0], context)
    spellings = [f"{i} ({quoted(tokenizer.name_at(i) or '')})" for i in example.ids[:3]]
    outcome = "" if produced is None else f"; the encoder produces {produced}"
    cause, hurts = _cause_and_harm({row["kind"] for row in rows.values()})
    yield finding(
        "note",
        f"{counted(len(groups), 'byte string has', 'byte strings have')} more than one id: "
        f"{quoted(example.bytes)} is {' and '.join(spellings)}{outcome}.{cause}",
        hurts=hurts,
        fix="Change the sampler, not the model: take each id's bytes from `vocabdb export MODEL`, "
        "and map a byte string to a list of ids.",
        evidence={
            "groups": len(groups),
            "ids": sorted(rows),
            "examples": [{"bytes": group.bytes.hex(), "ids": group.ids} for group in groups[:EXAMPLES_KEPT]],
            "produced": produced,
        },
    )


def _cause_and_harm(kinds: set[str]) -> tuple[str, str]:
    hurts = 'Samplers that key tokens by their bytes: they stop with "Duplicate word in vocabulary".'
    if "byte" in kinds:
        return (
            " The vocabulary is sound: it uses byte fallback, and is not GPT-2 byte-level.",
            f'{hurts} Those that assume GPT-2\'s byte table stop with "Byte decoder is missing bytes".',
        )
    return " Added tokens repeat base ones." if "added" in kinds else "", hurts


def _produced_id(group: Duplicate, context: RuleContext) -> int | None:
    with suppress(CannotEncodeError, UnicodeDecodeError):
        text = group.bytes.decode()
        has_added = any(token.id in group.ids for token in context.tokenizer.added_tokens)
        encoder = context.skeleton if len(text) == 1 or has_added else context.encoder
        for framed in (text, f"1{text}1"):
            if found := [token_id for token_id in encoder.encode(framed) if token_id in group.ids]:
                return found[-1]
    return None
