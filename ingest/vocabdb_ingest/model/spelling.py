"""The conversion of a token as its file spells it (`Ġcat`, `▁cat`) to the bytes that it decodes to (` cat`)."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_ingest.model.columns import binary_array, code_points

METASPACE = "▁"
BYTE_PIECE = r"^<0x[0-9A-Fa-f]{2}>$"

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
# The character that ByteLevel writes for each byte.
BYTE_CHARACTERS = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(256 + position) for position, byte in enumerate(_SHIFTED)
}
_NOT_A_BYTE = 256
_BYTE_BY_POINT = np.full(256 + len(_SHIFTED) + 1, _NOT_A_BYTE, np.uint16)
_BYTE_BY_POINT[[ord(character) for character in BYTE_CHARACTERS.values()]] = list(BYTE_CHARACTERS)


class Scheme(msgspec.Struct, frozen=True):
    """The conventions by which a vocabulary spells its tokens: byte-level `Ġ`, `▁` for a space, `##` and the like.

    With every field at its default, a token stands for its own UTF-8 bytes.
    """

    byte_level: bool = False
    byte_fallback: bool = False
    raw: bool = False  # the file holds the bytes themselves, and spells them as base64 or a literal
    space: str = ""  # what stands for a space, such as ▁
    continuing_prefix: str = ""  # ##
    continuing_suffix: str = ""  # @@
    word_suffix: str = ""  # </w>
    whole_words: bool = False  # tokens are joined by spaces
    drops_spaces: bool = False  # the text is cut at white space, which no token records

    @property
    def is_exact(self) -> bool:
        marks = self.continuing_prefix or self.continuing_suffix or self.word_suffix
        return not (marks or self.whole_words or self.drops_spaces)

    @property
    def covers_bytes(self) -> bool:
        """Whether the vocabulary is designed to encode any text without an unknown token, as with byte-level BPE."""
        return self.byte_level or self.byte_fallback or self.raw

    def matched_bytes(self, content: str) -> bytes:
        """Return the bytes that the non-special added token `content` stands for.

        `▁` becomes a space if the vocabulary spells spaces that way.
        """
        return (content.replace(METASPACE, " ") if self.space == METASPACE else content).encode()


def spell_bytes(tokens: pa.Array, scheme: Scheme) -> tuple[pa.Array, pa.Array]:
    """Return two arrays: the bytes that each of `tokens` decodes to, and whether each is a `<0xNN>` fallback token."""
    core, before, after = _split_boundaries(tokens, scheme)
    if scheme.space:
        core = pc.replace_substring(core, scheme.space, " ")
    values = from_byte_level(core) if scheme.byte_level else core.cast(pa.binary())
    if not scheme.is_exact:
        values = pc.binary_join_element_wise(before, values, after, pa.scalar(b""))
    if not scheme.byte_fallback:
        return values, pa.repeat(False, len(tokens))
    is_byte = pc.match_substring_regex(tokens, BYTE_PIECE)
    single_bytes = [bytes.fromhex(piece[3:5]) for piece in tokens.filter(is_byte).to_pylist()]
    return pc.replace_with_mask(values, is_byte, pa.array(single_bytes, pa.binary())), is_byte


def _split_boundaries(tokens: pa.Array, scheme: Scheme) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return `tokens` without word marks such as `##` and `</w>`, then the space (or none) before and after each.

    In WordPiece, `cat` gets a space before it and `##s` gets none.
    """
    space, nothing = pa.scalar(b" "), pa.scalar(b"")
    before = space if scheme.whole_words else nothing
    after = nothing
    if prefix := scheme.continuing_prefix:
        continues = pc.starts_with(tokens, prefix)
        tokens = pc.if_else(continues, pc.utf8_slice_codeunits(tokens, len(prefix)), tokens)
        before = nothing if scheme.word_suffix else pc.if_else(continues, nothing, space)
    if suffix := scheme.word_suffix or scheme.continuing_suffix:
        marked = pc.ends_with(tokens, suffix)
        tokens = pc.if_else(marked, pc.utf8_slice_codeunits(tokens, 0, -len(suffix)), tokens)
        after = pc.if_else(marked if scheme.word_suffix else pc.invert(marked), space, nothing)
    return tokens, before, after


def from_byte_level(tokens: pa.Array) -> pa.Array:
    """Convert tokens from GPT-2's byte-level alphabet to bytes: `Ġcat` becomes ` cat`.

    As in `tokenizers`, a token with any character outside that alphabet is taken whole as plain text.
    """
    points, offsets = code_points(tokens)
    mapped = _BYTE_BY_POINT[np.minimum(points, len(_BYTE_BY_POINT) - 1)]
    values = binary_array(mapped.astype(np.uint8), offsets)
    foreign = np.flatnonzero(mapped == _NOT_A_BYTE)
    if len(foreign) == 0:
        return values
    is_plain = np.zeros(len(tokens), bool)
    is_plain[np.searchsorted(offsets, foreign, side="right") - 1] = True
    return pc.if_else(pa.array(is_plain), tokens.cast(pa.binary()), values)


def to_byte_level(value: bytes) -> str:
    return "".join(BYTE_CHARACTERS[byte] for byte in value)


NEVER_IN_UTF_8 = (0xC0, 0xC1, *range(0xF5, 0x100))
