"""The reader of the tokenizer that a GGUF file holds in its `tokenizer.*` keys."""

import codecs
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_ingest.errors import InputError, malformed
from vocabdb_ingest.formats.entries import Entries
from vocabdb_ingest.formats.gguf_header import ARRAY, BOOL, MAGIC, STRING, UINT32, Header, header_in
from vocabdb_ingest.formats.gguf_pipelines import Design, design_of
from vocabdb_ingest.formats.gguf_writing import tensors_start
from vocabdb_ingest.formats.sentencepiece_model import BYTE_TYPE, KIND_BY_TYPE
from vocabdb_ingest.model.parts import Merges
from vocabdb_ingest.model.pipeline import template
from vocabdb_ingest.model.records import ChatTemplate, Details, ParsedFile, SpecialTokenSetting
from vocabdb_ingest.model.tokenizer import Kind

FORMAT = "gguf"
OLLAMA_STOP = "ollama_stop"  # the role of the ids that Ollama's converter lists, and llama.cpp ignores
_PREFIX = "tokenizer.ggml."
_TEMPLATE_KEY = "tokenizer.chat_template"
# Real files misspell "separator".
_ROLE_NAMES = {"unknown": "unk", "padding": "pad", "seperator": "sep", "separator": "sep"}
_IDS = "bos eos eot eom unknown seperator padding mask prefix suffix middle"
_IDS += " fim_pre fim_suf fim_mid fim_pad fim_rep fim_sep"
_FLAGS = "add_bos_token add_eos_token add_sep_token add_space_prefix remove_extra_whitespaces"
_WANTED_TYPES = {
    **{f"tokenizer.ggml.{role}_token_id": UINT32 for role in _IDS.split()},
    **{f"tokenizer.ggml.{flag}": BOOL for flag in _FLAGS.split()},
    **dict.fromkeys(("tokenizer.ggml.token_type_count", "general.alignment"), UINT32),
    **dict.fromkeys(("tokenizer.ggml.model", "tokenizer.ggml.pre", "general.name", "general.architecture"), STRING),
}
_TYPE_NAMES = ("u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "str", "arr", "u64", "i64", "f64")


def recognises(head: bytes) -> bool:
    return head.startswith(MAGIC)


def read(content: bytes) -> ParsedFile:
    header = header_in(content)
    keys = {name.removeprefix(_PREFIX): value for name, value in header.values.items() if _PREFIX in name}
    pieces = keys.get("tokens")
    if not pieces:
        raise InputError(
            "no-tokenizer",
            "this GGUF holds no vocabulary (a projector, an adapter or a later shard); use the main file",
        )
    if not isinstance(pieces, list) or not isinstance(pieces[0], bytes):
        raise malformed("tokenizer.ggml.tokens is not a list of strings")
    tokens = [piece.decode(errors="backslashreplace") for piece in pieces]
    types = _column(keys, "token_type", len(tokens)) or [1] * len(tokens)
    claims = _claims(keys, tokens)
    roles = {claim.role: (claim.token, claim.id or 0) for claim in reversed(claims) if claim.token is not None}
    unknown = roles["unk"][0] if "unk" in roles else tokens[types.index(2)] if 2 in types else None
    design = design_of(keys, unknown, has_byte_pieces=BYTE_TYPE in types or "<0x41>" in tokens)
    entries = _entries(pieces, tokens, _column(keys, "scores", len(tokens)), design)
    _mark_kinds(entries, tokens, types, unknown_id=_unknown_id(roles))
    _strip_after_specials(entries, header)
    defaults = llama_cpp().default_ids.get(design.settings.native["model"], {})
    roles = {role: (tokens[i], i) for role, i in defaults.items() if i < len(tokens)} | roles
    before, after = ([roles[role] for role in side if role in roles] for side in design.bos_and_eos_roles(keys))
    pipeline = design.pipeline.replacing(post_processor=template(before, after))
    tokenizer = entries.finish(
        FORMAT, pipeline, merges=_merges(keys), charsmaps=design.charsmaps, settings=design.settings
    )
    return ParsedFile(FORMAT, tokenizer, details=_details(header, keys, claims))


def _details(header: Header, keys: dict[str, Any], claims: tuple[SpecialTokenSetting, ...]) -> Details:
    name = header.values.get("general.architecture")
    pooling = next((value for key, value in header.values.items() if key.endswith(".pooling_type")), None)
    return Details(
        claims=claims,
        templates=_templates(header),
        embedding_rows=embedding_rows(header),
        least_size=least_size(header),
        refusal=next(refusals(header), None),
        architecture=name.decode(errors="replace") if isinstance(name, bytes) else None,
        pools=pooling is not None,
        pooling_type=pooling if type(pooling) is int else None,
        has_embedding=len(header.shapes.get("token_embd.weight", ())) == 2,
        adds_bos=bool(keys["add_bos_token"]) if "add_bos_token" in keys else None,
    )


def embedding_rows(header: Header) -> int | None:
    shape = header.shapes.get("token_embd.weight", ())
    sizes = (value for name, value in header.values.items() if name.endswith(".vocab_size"))
    rows = shape[1] if len(shape) == 2 else next(sizes, None)
    return rows if type(rows) is int and 0 < rows < 2**31 else None


def least_size(header: Header) -> int | None:
    """Return the size in bytes that a GGUF needs to hold all tensors in its `header`, or None if it lists none.

    A tensor of an unknown type counts as empty.
    """
    if not header.places:
        return None
    from gguf import GGML_QUANT_SIZES  # slow to import, and a bare vocabulary does without

    sizes = {int(kind): size for kind, size in GGML_QUANT_SIZES.items()}

    def end_of(name: str) -> int:
        kind, offset = header.places[name]
        block_values, block_bytes = sizes.get(kind, (1, 0))
        return int(offset + math.prod(header.shapes[name]) // block_values * block_bytes)

    return min(tensors_start(header) + max(map(end_of, header.places)), 2**62)


def _column(keys: dict[str, Any], name: str, length: int) -> list[Any] | None:
    column = keys.get(name)
    if column is not None and (not isinstance(column, list) or len(column) < length):
        raise malformed(f"{_PREFIX}{name} does not have one value for each of the {length:,} tokens")
    return column and column[:length]


def _entries(pieces: list[bytes], tokens: list[str], scores: list[Any] | None, design: Design) -> Entries:
    floats = None if scores is None else [float(score) for score in scores]
    if design.scheme.raw:
        # RWKV's tokens are the inside of a Python bytes literal.
        values = [codecs.escape_decode(piece)[0] for piece in pieces]
        return Entries(tokens, design.scheme, values=values, scores=floats)
    entries = Entries(tokens, design.scheme, scores=floats)
    broken = [i for i, token in enumerate(tokens) if "\\x" in token and token.encode() != pieces[i]]
    if not broken:
        return entries
    values = entries.table["bytes"].to_pylist()
    for token_id in broken:
        values[token_id] = pieces[token_id].replace("▁".encode(), b" ")
    return Entries(tokens, design.scheme, values=values, scores=floats)


def _unknown_id(roles: dict[str, tuple[str, int]]) -> int | None:
    """Return the id of the unknown token, or None if there is none or it is also the BOS or the EOS."""
    holds_other_role = roles.get("unk") in (roles.get("bos"), roles.get("eos"))
    return None if "unk" not in roles or holds_other_role else roles["unk"][1]


def _mark_kinds(entries: Entries, tokens: list[str], types: list[int], unknown_id: int | None) -> None:
    kinds: dict[int, Kind] = {i: KIND_BY_TYPE[kind] for i, kind in enumerate(types) if kind in KIND_BY_TYPE}
    if unknown_id in kinds:
        kinds[unknown_id] = "unknown"
    filler = [i for i, token in enumerate(tokens) if token.startswith("[PAD") and token == f"[PAD{i}]"]
    spare = [*filler, *entries.layer]
    entries.mark(kinds | dict.fromkeys(spare, "unused"), declared_in=FORMAT)
    for token_id in filler:
        entries.layer[token_id] = msgspec.structs.replace(entries.layer[token_id], is_filler=True)


def _strip_after_specials(entries: Entries, header: Header) -> None:
    """Set `rstrip` on the special tokens of a Phi-3 GGUF, so that they swallow the space after them.

    GGUF has no key for `rstrip`, so llama.cpp sets it on Phi-3's tokens by the model's name.
    """
    name = header.values.get("general.name")
    if isinstance(name, bytes) and b"phi3" in name.lower().replace(b"-", b""):
        for token in list(entries.layer.values()):
            if token.declared_in and token.token not in ("<unk>", "<s>", "<|endoftext|>"):
                entries.layer[token.id] = msgspec.structs.replace(token, rstrip=True)


def _claims(keys: dict[str, Any], tokens: list[str]) -> tuple[SpecialTokenSetting, ...]:
    claims = []
    for name, value in keys.items():
        if name.endswith("_token_id") and type(value) is int:
            role = name.removesuffix("_token_id")
            token_id = -1 if value >= 2**31 else value  # converters write "none" as an unsigned -1
            token = tokens[token_id] if 0 <= token_id < len(tokens) else None
            claims.append(SpecialTokenSetting(_ROLE_NAMES.get(role, role), token, token_id, "", by_id=True))
    listed = keys.get("eos_token_ids")
    for token_id in listed if isinstance(listed, list) else ():
        if type(token_id) is int and 0 <= token_id < len(tokens):
            claims.append(SpecialTokenSetting(OLLAMA_STOP, tokens[token_id], token_id, "", by_id=True))
    return tuple(claims)


def _merges(keys: dict[str, Any]) -> Merges | None:
    if not keys.get("merges"):
        return None
    lines = pa.array([merge.decode(errors="backslashreplace") for merge in keys["merges"]], pa.string())
    # The left part may itself be a space, so the cut is at the first space after the first character.
    parts = pc.extract_regex(lines, r"(?s)^(?P<left>.[^ ]*) (?P<right>.*)$")
    return Merges.from_columns(pc.coalesce(pc.struct_field(parts, "left"), lines), pc.struct_field(parts, "right"))


def _templates(header: Header) -> tuple[ChatTemplate, ...]:
    return tuple(
        ChatTemplate(name.removeprefix(_TEMPLATE_KEY).lstrip(".") or "default", value.decode(errors="replace"), "")
        for name, value in header.values.items()
        if name.startswith(_TEMPLATE_KEY) and isinstance(value, bytes)
    )


def _mistyped(header: Header) -> list[str]:
    return [key for key, kind in _WANTED_TYPES.items() if header.types.get(key, kind) != kind]


def retyped(header: Header) -> dict[str, int | bool | None]:
    """Map each GGUF id or flag key that is stored with the wrong type to its intended value.

    An id that is negative, or too large for 32 bits, maps to None.
    """
    numbers = {key: header.values[key] for key in _mistyped(header) if isinstance(header.values[key], int)}
    flags: dict[str, int | bool | None] = {key: bool(n) for key, n in numbers.items() if _WANTED_TYPES[key] == BOOL}
    return flags | {
        key: int(n) if 0 <= n < 2**32 else None for key, n in numbers.items() if _WANTED_TYPES[key] == UINT32
    }


def refusals(header: Header) -> Iterator[str]:
    if header.size_code != "Q":
        yield "it is of GGUF version 1"
    if header.order != "<":
        yield "it is big-endian, which only a build for such a machine reads"
    for key in header.repeated:
        yield f"it has the key {key[:80]} twice"
    for key in _mistyped(header):
        yield f"its key {key} has the type {_TYPE_NAMES[header.types[key]]}, and not {_TYPE_NAMES[_WANTED_TYPES[key]]}"
    for key, value in header.values.items():
        if not key:
            yield "it has a key with no name"
        if header.types[key] == ARRAY and value and isinstance(value[0], list):
            yield f"its key {key[:80]} holds a list of lists"
    alignment = header.values.get("general.alignment", 32)
    if isinstance(alignment, int) and alignment.bit_count() != 1:
        yield f"its general.alignment is {alignment}, which is no power of 2"
    if "general.architecture" not in header.values:
        yield "it has no general.architecture"
    yield from _cut_at_nul(header.values.get("tokenizer.ggml.tokens", []))


def _cut_at_nul(tokens: list[bytes]) -> Iterator[str]:
    """Yield an error message for each token that equals another token once both are cut at their first NUL byte.

    llama.cpp reads tokens as C strings and refuses duplicates. It renames a token that is then empty, so that is no
    fault.
    """
    cut = {token_id: token.partition(b"\0")[0] for token_id, token in enumerate(tokens) if b"\0" in token}
    counts = Counter(cut.get(token_id, token) for token_id, token in enumerate(tokens)) if cut else Counter()
    for token_id, token in cut.items():
        if token and counts[token] > 1:
            yield f"its token {token_id} holds a NUL, and the part before that is another token too"
