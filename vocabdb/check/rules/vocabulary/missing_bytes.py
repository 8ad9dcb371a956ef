"""Some bytes have no token of their own.

It is a note if UTF-8 never uses them, if only control, private and unassigned characters do, or if the model uses an
unknown token for them by design. It is a warning if valid text silently vanishes, and an error if byte fallback is
declared without the pieces that it needs.

Healthy look-alike: GPT-NeoX lacks only C0, C1 and F5-FF. SmolLM2 drops `\\x04`, which is a note.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow.compute as pc

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.stages import set_fields
from vocabdb.encode.engines import Encoder
from vocabdb.errors import CannotEncodeError
from vocabdb.evidence import Evidence
from vocabdb.text import counted, id_ranges, quoted
from vocabdb_ingest import NEVER_IN_UTF_8, Tokenizer

# Control characters but for tab and the line ends, and the first bytes of planes 4 to 16.
_SELDOM_WRITTEN = frozenset((*range(0x20), 0x7F, *range(0xF1, 0xF5))) - {0x09, 0x0A, 0x0D}


def occurs_in_utf8(byte: int) -> bool:
    return byte not in NEVER_IN_UTF_8


def character_with(byte: int) -> str:
    """Return the lowest character whose UTF-8 encoding contains `byte`: 0x41 gives `A`, and 0xC3 gives `À`."""
    if byte < 0xC0:
        return chr(byte)
    second = {0xE0: 0xA0, 0xF0: 0x90}.get(byte, 0x80)
    return (bytes([byte, second]) + b"\x80" * ((byte >= 0xE0) + (byte >= 0xF0))).decode()


@rule(
    no_repair="New byte tokens need trained embedding rows.",
    hides={"error": ["encoding-fails"]},
    repairs=("ids",),
)
def missing_bytes(context: RuleContext) -> Iterator[Finding]:
    broken = [found for file, own in context.vocabulary_files() for found in _broken_fallback(file.name, own)]
    if broken or not context.tokenizer.missing_bytes:
        yield from broken[:1]
        return
    tokenizer = context.tokenizer
    missing = tokenizer.missing_bytes
    unknown = tokenizer.unknown_token
    needed = [byte for byte in missing if occurs_in_utf8(byte)]
    written = [byte for byte in needed if byte not in _SELDOM_WRITTEN]
    if needed and unknown is None:
        in_written_text = _harm(written, context) if written else None
        if harm := in_written_text or _harm(needed, context):
            yield _silent_loss(harm, in_written_text is None, context)
            return
    effect = f"; by design, text that no token covers is tokenised as {quoted(unknown)}" if unknown else ""
    yield finding(
        "note",
        f"{_facts(missing)}{effect if needed else '; valid UTF-8 never uses them'}.",
        hurts="Byte-level samplers that expect a token for each of the 256 bytes.",
        fix="Treat those bytes as impossible to generate alone.",
        evidence={"bytes": missing},
    )


def _silent_loss(harm: tuple[str, Evidence], is_moot: bool, context: RuleContext) -> Finding:
    unwired = _unwired_unknown(context)
    missing = context.tokenizer.missing_bytes
    return finding(
        "note" if is_moot else "warning",
        f"{_facts(missing)}, and {harm[0]}."
        + (" Only control, private and unassigned characters need them." if is_moot else ""),
        hurts="Anyone whose text holds such a character: no unknown token stands for it.",
        fix=f"Set model.unk_token in tokenizer.json to {quoted(unwired)}, which the config names."
        if unwired
        else "Filter or reject such text before encoding. A new model should train with all 256 bytes.",
        edit=set_fields(context.model_files.primary.name, {"unk_token": unwired}, "model") if unwired else None,
        evidence={"bytes": missing, **harm[1]},
    )


def _unwired_unknown(context: RuleContext) -> str | None:
    """Return the unknown token that the config names and the vocabulary has, where the BPE model was not told of it.

    One that is also the EOS or another role's token is no cure, since lost text would then end the input.
    """
    tokenizer = context.tokenizer
    named = context.model_files.role("unk")
    if not (tokenizer.states_pipeline and tokenizer.algorithm == "BPE" and named and named.token):
        return None
    if any(claim.id == named.id and claim.role not in ("unk", "pad") for claim in context.model_files.claims):
        return None
    return named.token if pc.any(pc.equal(tokenizer.model_entries["token"], named.token)).as_py() else None


def _facts(missing: Sequence[int], what: str = "token") -> str:
    return f"{counted(len(missing), 'byte has', 'bytes have')} no {what} ({id_ranges(missing, 6, '{:02X}')})"


def _broken_fallback(file: str, tokenizer: Tokenizer) -> Iterator[Finding]:
    # llama.cpp falls back to bytes in every `llama` vocabulary; GGUF has no key to turn that off.
    is_llama_cpp = tokenizer.settings.native.get("model") == "llama"
    is_declared = tokenizer.pipeline.model.config.get("byte_fallback") and not tokenizer.scheme.byte_level
    if not (is_declared or is_llama_cpp):
        return
    missing = [byte for byte in tokenizer.missing_bytes if occurs_in_utf8(byte)]
    hurts = "Everyone whose text has a character outside the vocabulary: it is lost, or llama.cpp crashes."
    if tokenizer.format == "sentencepiece":
        pieces = tokenizer.tokens["bytes"].filter(pc.equal(tokenizer.tokens["kind"], "byte")).to_pylist()
        missing = sorted(set(range(256)) - {piece[0] for piece in pieces})
        hurts = "Everyone: sentencepiece refuses a model that lacks any of the 256."
    if missing:
        text = _text_with(missing[0]) if occurs_in_utf8(missing[0]) else None
        yield finding(
            "error",
            f"{file} relies on byte fallback, but {_facts(missing, '<0xNN> piece')}.",
            hurts=hurts,
            fix="Restore the 256 pieces <0x00> to <0xFF>, with rows for them, or turn byte fallback off.",
            evidence={"file": file, "bytes": missing, "text": text},
        )


def _text_with(byte: int, frame: str = "a") -> str:
    return f"{frame}{character_with(byte)}{frame}"


def _harm(needed: list[int], context: RuleContext) -> tuple[str, Evidence] | None:
    """Show what happens to a text that contains one of the `needed` bytes, which have no token.

    The result is a phrase for the finding's message and the evidence for it, or None if no text is found to be harmed.
    """
    tokenizer = context.tokenizer
    if tokenizer.scheme.raw or (tokenizer.scheme.byte_level and tokenizer.settings.cannot_encode):
        text = _text_with(needed[0])
        return f"so {quoted(text)} cannot be encoded in full", {"text": text}
    with suppress(CannotEncodeError):
        if text := _lost_text(needed, context.skeleton):
            decoded = context.skeleton.decode(context.skeleton.encode(text))
            harm = f"text that needs one silently loses it: {quoted(text)} comes back as {quoted(decoded)}"
            return harm, {"text": text, "decoded": decoded}
    return None


def _lost_text(needed: list[int], encoder: Encoder) -> str:
    """Return a text from which `encoder` drops a character for lack of a token for a `needed` byte, or "" if none.

    A letter or a digit is preferred as the example.
    """
    frame = next((c for c in "aA1" if ord(c) not in encoder.tokenizer.missing_bytes), "")
    for byte in sorted(needed, key=lambda byte: not bytes([byte]).isalnum()):
        text = _text_with(byte, frame)
        # A character that the normalizer rewrites or removes is not lost for want of a token.
        normalised = [text, *(pieces[0] for name, pieces in encoder.steps(text) if "normalizer" in name)][-1]
        reaches_model = character_with(byte) in normalised and not text.isspace()
        if reaches_model and byte not in encoder.joined_bytes(encoder.encode(text)):
            return text
    return ""
