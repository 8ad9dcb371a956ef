"""What llama.cpp makes of a GGUF's `model` and `pre` names, which stand for code compiled into it."""

from dataclasses import dataclass, field
from typing import Any

from vocabdb_data.families import gguf_pre_tokenizers
from vocabdb_ingest.formats import rwkv_world
from vocabdb_ingest.formats.sentencepiece_model import describe_pipeline
from vocabdb_ingest.model.pipeline import Pipeline, byte_level, split, word_piece_sections
from vocabdb_ingest.model.spelling import METASPACE, Scheme
from vocabdb_ingest.model.tokenizer import Settings

_METASPACE_PRES = ("gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small")


@dataclass(frozen=True)
class Design:
    scheme: Scheme
    pipeline: Pipeline
    settings: Settings
    charsmaps: dict[str, bytes] = field(default_factory=dict)
    adds_bos: bool = False  # unless the file says otherwise
    adds_eos: bool = False

    def wrapping_roles(self, keys: dict[str, Any]) -> tuple[list[str], list[str]]:
        """The roles whose tokens go before and after a text."""
        if self.pipeline.model.type == "WordPiece":
            return ["cls" if "cls_token_id" in keys else "bos"], ["sep"]
        before = ["bos"] if keys.get("add_bos_token", self.adds_bos) else []
        return before, ["eos"] if keys.get("add_eos_token", self.adds_eos) else []


def design_of(keys: dict[str, Any], unknown: str | None, has_byte_pieces: bool) -> Design:
    model, pre = _name(keys.get("model")), _name(keys.get("pre"))
    native = {"model": model, "pre": pre}
    if model in ("llama", "t5"):
        return _sentencepiece(keys, native, unknown, has_byte_pieces)
    if model == "bert":
        pipeline = Pipeline.of(**word_piece_sections(unknown or "[UNK]"))
        return Design(Scheme(space=METASPACE, drops_spaces=True), pipeline, Settings(native=native))
    if model == "rwkv":
        return Design(Scheme(raw=True), rwkv_world.PIPELINE, Settings("rwkv", native=native))
    if model == "gpt2" and pre not in (*_METASPACE_PRES, "soprano"):
        return _byte_level(native, has_merges=bool(keys.get("merges")))
    space = METASPACE if model == "gemma4" or pre in _METASPACE_PRES else ""
    options = {"type": "BPE" if keys.get("merges") else "Unigram", "unk_token": unknown}
    settings = Settings(cannot_encode=f"GGUF model {model!r} with pre {pre!r} is not known here", native=native)
    return Design(Scheme(space=space, byte_fallback=has_byte_pieces), Pipeline.of(model=options), settings)


def _name(value: Any) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else None


def _sentencepiece(keys: dict[str, Any], native: dict[str, Any], unknown: str | None, fallback: bool) -> Design:
    is_llama = native["model"] == "llama"
    native = native | {
        "add_dummy_prefix": bool(keys.get("add_space_prefix", is_llama)),
        "remove_extra_whitespaces": not is_llama and bool(keys.get("remove_extra_whitespaces")),
    }
    options = {"type": "BPE" if is_llama else "Unigram", "unk_token": unknown, "byte_fallback": fallback}
    charsmaps: dict[str, bytes] = {}
    charsmap = b"" if is_llama else bytes(byte & 0xFF for byte in keys.get("precompiled_charsmap", ()))
    pipeline = describe_pipeline(options, native, charsmap, charsmaps)
    scheme = Scheme(space=METASPACE, byte_fallback=fallback)
    settings = Settings("sentencepiece", native=native)
    return Design(scheme, pipeline, settings, charsmaps, adds_bos=is_llama, adds_eos=not is_llama)


def _byte_level(native: dict[str, Any], has_merges: bool) -> Design:
    pre = native["pre"]
    known = gguf_pre_tokenizers().get(pre)
    reason = None
    if known is None:
        named = "names no `pre`" if pre in (None, "default") else f"names the unknown `pre` {pre!r}"
        reason = f"this GGUF {named}, so its split pattern is unknown"
    elif not has_merges:
        reason = "this GGUF holds no merges"
    pipeline = Pipeline.of(
        pre_tokenizer=[*map(split, known.patterns), byte_level(use_regex=False)] if known else None,
        model={"type": "BPE", "ignore_merges": bool(known and known.ignore_merges)},
        decoder=byte_level(),
    )
    settings = Settings(cannot_encode=reason, native=native)
    return Design(Scheme(byte_level=True), pipeline, settings, adds_bos=bool(known and known.adds_bos))
