"""Some bytes have no token of their own.

It is a note if UTF-8 never uses them, or if an unknown token is the design. It is a warning if valid text
silently vanishes, and an error if byte fallback is declared without the pieces that it needs.

Healthy look-alike: GPT-NeoX lacks only C0, C1 and F5-FF. SmolLM2, however, does drop `\\x04`.
"""

from collections.abc import Iterator

from vocabdb.display import counted, id_ranges, quoted
from vocabdb.errors import CannotEncodeError
from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = (
    "Byte decoder is missing bytes",
    "no entry found for key",
    "byte pieces",
    "unordered_map::at",
    "byte not found in vocab",
)


def occurs_in_utf8(byte: int) -> bool:
    return byte not in (0xC0, 0xC1) and byte < 0xF5


def character_with(byte: int) -> str:
    """The first character whose UTF-8 holds the byte."""
    if byte < 0xC0:
        return chr(byte)
    second = {0xE0: 0xA0, 0xF0: 0x90}.get(byte, 0x80)
    return (bytes([byte, second]) + b"\x80" * ((byte >= 0xE0) + (byte >= 0xF0))).decode()


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    missing = tokenizer.missing_bytes
    if not missing:
        return
    facts = f"{counted(len(missing), 'byte has', 'bytes have')} no token ({id_ranges(missing, 6, '{:02X}')})"
    needed = [byte for byte in missing if occurs_in_utf8(byte)]
    declares_fallback = (
        bool(tokenizer.pipeline.model.config.get("byte_fallback")) and not tokenizer.scheme.byte_level
    )
    lost = _lost_text(needed, subject) if declares_fallback or tokenizer.unknown_token is None else None
    evidence = {"bytes": missing} | ({"text": lost[0], "decoded": lost[1]} if lost else {})
    shown = f": {quoted(lost[0])} comes back as {quoted(lost[1])}." if lost else "."
    if declares_fallback and needed:
        yield Report(
            "error",
            f"Byte fallback is declared, but {facts}{shown}",
            hurts="Everyone whose text has a character outside the vocabulary; llama.cpp crashes on it.",
            fix="Add the 256 pieces <0x00> to <0xFF> with rows for them, or turn byte_fallback off.",
            evidence=evidence,
        )
    elif lost:
        yield Report(
            "warning",
            f"{facts}, and text that needs one silently loses it{shown}",
            hurts="Anyone whose text holds such a character: there is no error and no unknown token.",
            fix="Filter or reject such text before encoding. A new model should train with all 256 bytes.",
            evidence=evidence,
        )
    else:
        unknown = tokenizer.unknown_token
        effect = f"; text that no token covers becomes {quoted(unknown)}" if unknown else ""
        yield Report(
            "note",
            f"{facts}{effect if needed else '; valid UTF-8 never uses them'}.",
            hurts="Byte-level samplers that expect a token for each of the 256 bytes.",
            fix="Treat those bytes as impossible to generate alone.",
            evidence=evidence,
        )


def _lost_text(needed: list[int], subject: Subject) -> tuple[str, str] | None:
    """A text that really loses a character, and what is left of it."""
    try:
        encoder = subject.skeleton
        frame = next((c for c in "aA1" if ord(c) not in subject.tokenizer.missing_bytes), "")
        for byte in sorted(needed, key=lambda byte: not chr(byte).isalnum()):
            text = f"{frame}{character_with(byte)}{frame}"
            ids = encoder.encode(text)
            # A character that the normalizer rewrites or removes is not lost for want of a token.
            normalised = next(
                (p[0] for name, p in reversed(encoder.steps(text)) if "normalizer" in name), text
            )
            if (
                character_with(byte) in normalised
                and byte not in encoder.joined_bytes(ids)
                and not text.isspace()
            ):
                return text, encoder.decode(ids)
    except CannotEncodeError:
        pass
    return None
