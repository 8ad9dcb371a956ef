"""The reader of tokenizer.json. It parses the JSON itself, so it also reads files that `tokenizers` refuses."""

import base64
import re
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import pyarrow as pa

from vocabdb_ingest.errors import malformed, unknown_version
from vocabdb_ingest.formats import tokenizer_json_v2
from vocabdb_ingest.formats.added import added_token, declaration_from, number_in_order
from vocabdb_ingest.formats.charsmap import precompiled_stage
from vocabdb_ingest.formats.entries import Entries
from vocabdb_ingest.formats.merges_txt import merges_from_pairs, merges_from_strings
from vocabdb_ingest.formats.text import enforce_nesting
from vocabdb_ingest.model.columns import rows_with
from vocabdb_ingest.model.parts import Merges
from vocabdb_ingest.model.pipeline import SECTIONS, SEQUENCE_KEYS, Pipeline
from vocabdb_ingest.model.records import Details, ParsedFile, SpecialTokenSetting
from vocabdb_ingest.model.spelling import Scheme
from vocabdb_ingest.model.tokenizer import Settings

FORMAT = "tokenizer.json"
_SPACE_DROPPERS = ("Whitespace", "WhitespaceSplit", "BertPreTokenizer")


class _StrictAddedToken(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0)]
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class _StrictDocument(msgspec.Struct):
    """A schema of the tokenizer.json fields that `tokenizers` requires, but that vocabdb's reader lets a file omit."""

    added_tokens: list[_StrictAddedToken] = []


def recognises(document: dict[str, Any]) -> bool:
    return isinstance(document.get("model"), dict) and "vocab" in document["model"]


def read(document: dict[str, Any]) -> ParsedFile:
    version = document.get("version", "1.0")
    if version == "1.0":
        return _read_version_1(document)
    if version != tokenizer_json_v2.VERSION:
        raise unknown_version(f"this is tokenizer.json version {version!r:.40}, and only '1.0' and '2.0' are known")
    parsed = _read_version_1(tokenizer_json_v2.as_version_1(document))
    roles = dict(document.get("role_to_token") or {})
    claims = tuple(
        SpecialTokenSetting(role.removesuffix("_token"), str(token), None, "") for role, token in roles.items()
    )
    return replace(parsed, details=msgspec.structs.replace(parsed.details, claims=claims, version=version))


def _read_version_1(document: dict[str, Any]) -> ParsedFile:
    model = document["model"]
    charsmaps: dict[str, bytes] = {}
    pipeline = _read_pipeline(document, charsmaps)
    entries = _read_entries(model["vocab"], _scheme_of(pipeline))
    _add_tokens(entries, document.get("added_tokens") or [], model["vocab"])
    _mark_unknown(entries, model)
    raw_merges = model.get("merges")
    native: dict[str, Any] = {
        "merges_as_pairs": bool(raw_merges) and isinstance(raw_merges[0], list),
        "sequences": [name for name, key in SEQUENCE_KEYS.items() if key in (document.get(name) or {})],
    }
    if fault := _shape_fault(document):
        native["shape_fault"] = fault
    tokenizer = entries.finish(
        FORMAT,
        pipeline,
        merges=_read_merges(raw_merges),
        charsmaps=charsmaps,
        settings=Settings(cannot_encode=_unknown_part(document, pipeline), native=native),
    )
    return ParsedFile(FORMAT, tokenizer, details=Details(refusal=_refusal(document), states_type="type" in model))


def _unknown_sections(document: dict[str, Any]) -> list[str]:
    return [key for key in document if key not in (*SECTIONS, "version", "added_tokens")]


def _unknown_part(document: dict[str, Any], pipeline: Pipeline) -> str | None:
    """Return a message if tokenizer.json has a section or a post-processor that vocabdb does not know, else None.

    vocabdb's encoders never pass these to `tokenizers`, so without this test they would be silently ignored.
    """
    for section in _unknown_sections(document):
        return f"it has the section {section!r:.60}, which this vocabdb does not know"
    if not pipeline.has_known_bos_and_eos():
        return "its post_processor has a type or a shape that this vocabdb does not know"
    return None


def _refusal(document: dict[str, Any]) -> str | None:
    """Return the error message with which `tokenizers` refuses this tokenizer.json, or None if it loads.

    The library is given the file without vocabulary, merges and charsmaps. Those can make it panic, so the rules of
    `check` test them in a separate process.
    """
    import tokenizers

    model = dict(document["model"])
    if len({*map(type, model.get("merges") or ())}) > 1:
        return "some merges are strings, and others are pairs"
    if isinstance(model["vocab"], dict):
        model |= {"vocab": {}} | ({"merges": []} if "merges" in model else {})
    else:
        model |= {"vocab": [entry for entry in model["vocab"] if entry[1] is None] or [["", 0.0]], "unk_id": None}
    outline = document | {"model": model, "normalizer": _without_charsmaps(document.get("normalizer"))}
    try:
        tokenizers.Tokenizer.from_buffer(msgspec.json.encode(outline))
    except Exception as error:
        unknown = _unknown_sections(document)
        # The line and column are those of the outline, and would mislead.
        cause = re.sub(r"^Cannot instantiate .*?: | at line \d+ column \d+", "", str(error))
        return f"it does not know the key {unknown[0]!r}" if unknown else cause
    return None


def _without_charsmaps(stage: Any) -> Any:
    if isinstance(stage, dict) and isinstance(stage.get("normalizers"), list):
        return stage | {"normalizers": [*map(_without_charsmaps, stage["normalizers"])]}
    return {"type": "NFC"} if isinstance(stage, dict) and stage.get("type") == "Precompiled" else stage


def _shape_fault(document: dict[str, Any]) -> str | None:
    """Return a message if tokenizer.json lacks or mistypes a field that `tokenizers` requires, else None.

    Parsing fills in defaults, so a tokenizer rebuilt from the parsed records would not show such a fault.
    """
    try:
        msgspec.convert(document, _StrictDocument)
    except msgspec.ValidationError as error:
        return str(error)
    model = document["model"]
    return "a BPE model needs `merges`" if _algorithm(model) == "BPE" and model.get("merges") is None else None


def _algorithm(model: dict[str, Any]) -> str:
    if isinstance(model.get("type"), str):
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    if isinstance(model["vocab"], list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _read_pipeline(document: dict[str, Any], charsmaps: dict[str, bytes]) -> Pipeline:
    sections = {name: document.get(name) for name in SECTIONS}
    options = {key: value for key, value in document["model"].items() if key not in ("vocab", "merges")}
    sections["model"] = options | {"type": _algorithm(document["model"])}
    enforce_nesting(sections)
    pipeline = Pipeline.of(**sections)
    normalizers = [
        precompiled_stage(base64.b64decode(stage.config.get("precompiled_charsmap") or ""), charsmaps)
        if stage.type == "Precompiled"
        else stage.component()
        for stage in pipeline.section("normalizer")
    ]
    return pipeline.replacing(normalizer=normalizers)


def _scheme_of(pipeline: Pipeline) -> Scheme:
    model = pipeline.model
    is_byte_level = bool(pipeline.find("ByteLevel", "normalizer", "pre_tokenizer", "decoder"))
    space = "" if is_byte_level else _space_mark(pipeline)
    marks_spaces = is_byte_level or bool(space)
    default_prefix = "##" if model.type == "WordPiece" else ""
    prefix = model.config.get("continuing_subword_prefix", default_prefix) or ""
    return Scheme(
        byte_level=is_byte_level,
        byte_fallback=bool(model.config.get("byte_fallback") or pipeline.find("ByteFallback")),
        space=space,
        continuing_prefix=str(prefix),
        word_suffix=str(model.config.get("end_of_word_suffix") or ""),
        whole_words=model.type == "WordLevel" and not marks_spaces and not pipeline.section("decoder"),
        drops_spaces=not marks_spaces and any(pipeline.find(name) for name in _SPACE_DROPPERS),
    )


def _space_mark(pipeline: Pipeline) -> str:
    """Return the character that stands for a space in tokens, such as `▁`, or "" if there is none.

    The decoder is the most reliable witness, so the stages are searched from last to first.
    """
    for stage in reversed(pipeline.stages):
        content = stage.config.get("content")
        pattern = stage.pattern or ""
        if stage.type == "Metaspace":
            return str(stage.config.get("replacement", "▁"))
        if stage.type == "CTC":
            return str(stage.config.get("word_delimiter_token", "|"))
        if stage.type == "Replace" and stage.stage == "decoder" and content == " " and len(pattern) == 1:
            return pattern
        if stage.type == "Replace" and stage.stage == "normalizer" and content == "▁":
            return "▁"
    return ""


def _read_entries(vocabulary: Any, scheme: Scheme) -> Entries:
    if isinstance(vocabulary, dict):
        return Entries.from_mapping(vocabulary, scheme)
    if not isinstance(vocabulary, list):
        raise malformed("`model.vocab` is neither an object nor a list")
    return Entries([piece for piece, _ in vocabulary], scheme, scores=[score for _, score in vocabulary])


def _add_tokens(entries: Entries, listed: list[Any], vocabulary: dict[str, int] | list[Any]) -> None:
    declarations = [
        declaration_from(entry, entry.get("id") if isinstance(entry, dict) else None, FORMAT) for entry in listed
    ]
    rows = rows_with(entries.table, "token", (declaration.content for declaration in declarations)).to_pylist()
    known = {lost.token: lost.id for lost in entries.shadowed if lost.cause == "shared-id"}
    known |= {row["token"]: row["id"] for row in rows}
    scores = {row["token"]: row["score"] for row in rows}
    for declaration, token_id in number_in_order(declarations, known, next_id=len(vocabulary)):
        content = declaration.content
        entries.layer[token_id] = added_token(
            declaration, token_id, entries.scheme, in_model=content in scores, score=scores.get(content)
        )


def _mark_unknown(entries: Entries, model: dict[str, Any]) -> None:
    added = dict(entries.layer)
    if isinstance(model.get("unk_token"), str):
        entries.mark_names([model["unk_token"]], "unknown")
    elif type(model.get("unk_id")) is int and 0 <= model["unk_id"] < len(entries.table):
        entries.mark({model["unk_id"]: "unknown"})
    for token_id, token in added.items():
        marked = entries.layer[token_id]
        if marked is not token:
            is_same = marked.token == token.token
            entries.layer[token_id] = msgspec.structs.replace(token, kind="unknown") if is_same else token


def _read_merges(merges: Any) -> Merges | None:
    if merges is None:
        return None
    if not isinstance(merges, list):
        raise malformed("`model.merges` is not a list")
    kinds = {*map(type, merges)}
    if list not in kinds:
        return merges_from_strings(pa.array(merges, pa.string()))
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in merges] if str in kinds else merges
    return merges_from_pairs(pa.array(pairs, pa.list_(pa.string())))
