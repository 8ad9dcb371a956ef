"""The reader of SentencePiece model files, such as tokenizer.model, which hold a protobuf `ModelProto`."""

from functools import cache
from itertools import islice
from typing import Any

from vocabdb_ingest.errors import cut_off, malformed, unknown_version
from vocabdb_ingest.formats.charsmap import precompiled_stage
from vocabdb_ingest.formats.entries import Entries
from vocabdb_ingest.model.pipeline import Component, Pipeline, replace_stage
from vocabdb_ingest.model.records import Details, ParsedFile, SpecialTokenSetting
from vocabdb_ingest.model.spelling import METASPACE, Scheme
from vocabdb_ingest.model.tokenizer import Kind, Settings

FORMAT = "sentencepiece"
ALGORITHMS = {1: "Unigram", 2: "BPE", 3: "WordLevel", 4: "Char"}
# The piece types that are not NORMAL (1) or BYTE (6). GGUF uses the same numbers.
KIND_BY_TYPE: dict[int, Kind] = {2: "unknown", 3: "special", 4: "added", 5: "unused"}
_NORMAL_TYPE = 1
BYTE_TYPE = 6
_MODEL_TYPE_FIELD = 3
_FIRST_EXTENSION = 200  # fields from here on are the users' own, and the library passes over them


def recognises(head: bytes) -> bool:
    """Return whether a file's first bytes (`head`) are those of a SentencePiece model.

    There is no magic number, but the file opens with a piece: two nested protobuf fields, then a score or a type.
    """
    if len(head) < 6 or head[0] != 0x0A or head[2] != 0x0A or head[3] + 2 > head[1]:
        return False
    return head[4 + head[3] : 5 + head[3]] in (b"\x15", b"\x18") or head[3] + 2 == head[1]


def read(content: bytes) -> ParsedFile:
    model = _parse(content)
    tokens, scores, types = _columns(model, content)
    scheme = Scheme(space=METASPACE, byte_fallback=model.trainer_spec.byte_fallback or BYTE_TYPE in types.values())
    entries = Entries(tokens, scheme, scores=scores)
    kinds = {position: KIND_BY_TYPE[kind] for position, kind in types.items() if kind in KIND_BY_TYPE}
    entries.mark(kinds)
    entries.mark({position: kind for position, kind in kinds.items() if kind == "added"}, declared_in=FORMAT)
    native = {
        "add_dummy_prefix": model.normalizer_spec.add_dummy_prefix,
        "remove_extra_whitespaces": model.normalizer_spec.remove_extra_whitespaces,
        "escape_whitespaces": model.normalizer_spec.escape_whitespaces,
        "treat_whitespace_as_suffix": model.trainer_spec.treat_whitespace_as_suffix,
        "piece_count": len(tokens),
    }
    options = {
        "type": ALGORITHMS[model.trainer_spec.model_type],
        "unk_token": next((tokens[position] for position, kind in kinds.items() if kind == "unknown"), None),
        "byte_fallback": model.trainer_spec.byte_fallback,
    }
    charsmaps: dict[str, bytes] = {}
    pipeline = describe_pipeline(options, native, model.normalizer_spec.precompiled_charsmap, charsmaps)
    settings = Settings(engine="sentencepiece", native=native)
    tokenizer = entries.finish(FORMAT, pipeline, charsmaps=charsmaps, settings=settings)
    details = Details(claims=_claims(model.trainer_spec, tokens), refusal=_refusal(model, tokens, types))
    return ParsedFile(FORMAT, tokenizer, details=details)


def _refusal(model: Any, tokens: list[str], types: dict[int, int]) -> str | None:
    """Return the error message with which the sentencepiece library refuses `model`, or None if it loads.

    The library is given a copy without most ordinary pieces, which are slow to load.
    """
    import sentencepiece

    outline = type(model)(trainer_spec=model.trainer_spec, normalizer_spec=model.normalizer_spec)
    is_odd = not all(tokens) or "\0" in "".join(tokens)
    odd = [position for position, token in enumerate(tokens) if not token or "\0" in token] if is_odd else []
    plain = (position for position in range(len(tokens)) if position not in types)
    outline.pieces.extend(model.pieces[position] for position in sorted({*types, *odd, *islice(plain, 1)}))
    sentencepiece.set_min_log_level(2)  # it would print warnings
    try:
        sentencepiece.SentencePieceProcessor(model_proto=outline.SerializeToString())
    except (RuntimeError, ValueError) as error:
        return str(error).rpartition("] ")[2].strip().rstrip(".") or str(error)
    return None


def _parse(content: bytes) -> Any:
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        raise cut_off("or it is a damaged SentencePiece model, as converted line ends make one") from None
    if not model.HasField("trainer_spec"):
        raise cut_off(f"it ends after {len(model.pieces):,} SentencePiece pieces, before the settings")
    _require_known_fields(model)
    return model


def _require_known_fields(model: Any) -> None:
    """Raise InputError if the SentencePiece `model` has a top-level field or a model type that vocabdb does not know.

    Protobuf would silently set aside a field or value that its schema lacks, and answer with the default.
    """
    if _MODEL_TYPE_FIELD in _unknown_fields(model.trainer_spec):
        raise unknown_version("this SentencePiece model is of an unknown type")
    # Within a section the library passes over unknown fields too, and Marian's files have one.
    for number in (number for number in _unknown_fields(model) if number < _FIRST_EXTENSION):
        raise unknown_version(f"this SentencePiece model has an unknown section, field {number}")


def _unknown_fields(message: Any) -> list[int]:
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = UnknownFieldSet(message)
    return [fields[position].field_number for position in range(len(fields))]


def _columns(model: Any, content: bytes) -> tuple[list[str], list[float], dict[int, int]]:
    """Return a SentencePiece model's pieces, their scores, and a map from position to type for those not NORMAL."""
    columns = _columns_message().FromString(content).pieces
    tokens = columns.piece[:]
    scores = columns.score[:]
    if not len(model.pieces) == len(tokens) == len(scores):  # some piece leaves a field to its default
        tokens = [piece.piece for piece in model.pieces]
        scores = [piece.score for piece in model.pieces]
    if {*map(type, tokens)} - {str}:
        raise malformed("a piece is not valid UTF-8")
    # A type that is left out has no place in its column. Pieces that state one come first, or nearly.
    if unknown := {*columns.type} - {_NORMAL_TYPE, BYTE_TYPE, *KIND_BY_TYPE}:
        raise unknown_version(f"a SentencePiece piece has the unknown type {min(unknown)}")
    stated = sum(kind != _NORMAL_TYPE for kind in columns.type)
    types: dict[int, int] = {}
    for position, piece in enumerate(model.pieces):
        if len(types) == stated:
            break
        if piece.type != _NORMAL_TYPE:
            types[position] = piece.type
    return tokens, scores, types


@cache
def _columns_message() -> Any:
    """Build a protobuf class that reads all SentencePiece pieces as three lists, with no object for each piece.

    The class declares the repeated field `pieces` as a single message, so protobuf merges all its occurrences into one.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="columns")
    field = descriptor_pb2.FieldDescriptorProto
    columns = file.message_type.add(name="Columns")
    kinds = {"piece": field.TYPE_STRING, "score": field.TYPE_FLOAT, "type": field.TYPE_INT32}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        columns.field.add(name=name, number=number, type=kind, label=field.LABEL_REPEATED)
    file.message_type.add(name="Model").field.add(name="pieces", number=1, type=field.TYPE_MESSAGE, type_name="Columns")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def _claims(trainer: Any, tokens: list[str]) -> tuple[SpecialTokenSetting, ...]:
    ids = {role: getattr(trainer, f"{role}_id") for role in ("unk", "bos", "eos", "pad")}
    return tuple(SpecialTokenSetting(role, tokens[i], i, "") for role, i in ids.items() if 0 <= i < len(tokens))


def describe_pipeline(
    model: Component, native: dict[str, Any], charsmap: bytes, charsmaps: dict[str, bytes]
) -> Pipeline:
    """Translate SentencePiece's settings (`native`, `charsmap`) into tokenizer.json's normalizer and decoder stages."""
    normalizers = [precompiled_stage(charsmap, charsmaps)] if charsmap else []
    decoders = [replace_stage(METASPACE, " ")]
    if native["remove_extra_whitespaces"]:
        normalizers += [{"type": "Strip", "strip_left": True, "strip_right": True}]
        normalizers += [replace_stage(" {2,}", " ", "Regex")]
    if model["byte_fallback"]:
        decoders.append({"type": "ByteFallback"})
    decoders.append({"type": "Fuse"})
    if native["add_dummy_prefix"]:
        is_suffix = native.get("treat_whitespace_as_suffix", False)
        prepend = {"type": "Prepend", "prepend": METASPACE}
        normalizers.append(replace_stage("$", METASPACE, "Regex") if is_suffix else prepend)
        decoders.append({"type": "Strip", "content": " ", "start": int(not is_suffix), "stop": int(is_suffix)})
    if native.get("escape_whitespaces", True):
        normalizers.append(replace_stage(" ", METASPACE))
    return Pipeline.of(normalizer=normalizers, model=model, decoder=decoders)
