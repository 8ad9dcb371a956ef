"""What a tokenizer's normalizer does: to a text, as a list of rules, and in a few words."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec
import pyarrow.compute as pc

from vocabdb.encode.engines.base import library_errors
from vocabdb.encode.engines.hugging_face import component_of, normalizer_of
from vocabdb.encode.engines.sentence_piece import WHITE_SPACE_FLAGS, SentencePieceEncoder
from vocabdb.text import counted, quoted
from vocabdb_ingest import (
    Stage,
    Tokenizer,
    rules_in,
)

_ON_SENTENCEPIECE = ("sentencepiece", "marian")
_AT_THE_ENDS = ("Prepend", "Strip")
_WITH_OWN_RULES = ("Replace", "Precompiled", *_AT_THE_ENDS)
_WORDS = {"Lowercase": "lower-casing", "StripAccents": "accents stripped", "Nmt": "control characters cleaned"}
_SIGNS_OF_NFKC = {"ﬁ": "fi", "Ａ": "A", "²": "2", "ｶ": "カ", "e\u0301": "é"}


def normalized(tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    """Return each text as the normalizer leaves it. SentencePiece's also writes its `▁` for a space."""
    engine = tokenizer.settings.engine
    with library_errors(engine, "fails to normalize this text"):
        if engine in _ON_SENTENCEPIECE:
            return [*map(SentencePieceEncoder.without_vocabulary(tokenizer).normalize, texts)]
        return [*map(normalizer_of(tokenizer).normalize_str, texts)]


def stage_runner(tokenizer: Tokenizer, stage: Stage) -> Callable[[str], str]:
    """Return a function that runs one `stage` of the normalizer alone."""
    if stage.type == "Precompiled" and tokenizer.settings.engine in _ON_SENTENCEPIECE:
        # SentencePiece takes the longest rule that fits, where tokenizers takes a grapheme at a time.
        native = {**tokenizer.settings.native, **dict.fromkeys(WHITE_SPACE_FLAGS, False)}
        bare = replace(tokenizer, settings=msgspec.structs.replace(tokenizer.settings, native=native))
        return lambda text: normalized(bare, [text])[0]
    with library_errors("tokenizers", "refuses its normalizer"):
        normalizer = normalizer_of(tokenizer, [stage])

    def run(text: str) -> str:
        with library_errors("tokenizers", "fails to normalize this text"):
            return str(normalizer.normalize_str(text))

    return run


def in_force(own: Tokenizer, releases: Sequence[Tokenizer]) -> Tokenizer:
    """Return the tokenizer whose normalizer counts: the file's `own`, unless all `releases` put another in its place.

    Only built-in steps such as lower-casing count for that. A release may move `▁` from one stage to another.
    """
    steps = {msgspec.json.encode(_built_in(release), order="sorted") for release in releases}
    is_overruled = len(steps) == 1 and steps != {msgspec.json.encode(_built_in(own), order="sorted")}
    return releases[-1] if is_overruled else own


def _built_in(tokenizer: Tokenizer) -> list[dict[str, object]]:
    stages = tokenizer.pipeline.section("normalizer")
    return [stage.component() for stage in stages if stage.type not in _WITH_OWN_RULES]


def derived_map(tokenizer: Tokenizer) -> tuple[str, bytes] | None:
    """Return a key and the JSON of the normalizer, from which `rules_in` derives a rule for each character.

    The result is None unless it has a built-in step, such as NFC. Other normalizers state their rules themselves.
    """
    if not _built_in(tokenizer):
        return None
    stages = [stage for stage in tokenizer.pipeline.section("normalizer") if stage.type not in _AT_THE_ENDS]
    components = [component_of(tokenizer, stage) for stage in stages]
    content = b'{"type":"Sequence","normalizers":' + msgspec.json.encode(components, order="sorted") + b"}"
    return hashlib.sha256(content).hexdigest()[: len(tokenizer.key)], content


def maps_of(tokenizer: Tokenizer) -> dict[str, bytes]:
    """Return, by their keys, what holds the normalizer's rules for single characters."""
    derived = derived_map(tokenizer)
    return dict([derived]) if derived else tokenizer.charsmaps


def stated_rules(tokenizer: Tokenizer) -> dict[str, str]:
    """Return the rules of the normalizer's Replace, Prepend and Strip stages, as `normalizer_rules` has them."""
    stages = tokenizer.pipeline.section("normalizer")
    return {source: target for stage in stages for source, target in rules_of_stage(stage).items()}


def rules_of_stage(stage: Stage) -> dict[str, str]:
    if stage.type == "Replace":
        return {stage.pattern or "": str(stage.config.get("content"))}
    if stage.type == "Prepend":
        return {r"\A": str(stage.config.get("prepend"))}
    if stage.type == "Strip":
        sides = {r"\A\s+": "strip_left", r"\s+\z": "strip_right"}
        return {source: "" for source, key in sides.items() if stage.config.get(key)}
    return {}


def normalizer_in_words(tokenizer: Tokenizer) -> str:
    """Sum up the normalizer, as in "NFKC, and 312 more rules; ' {2,}' becomes ' '", or return "none"."""
    words = (_stage_in_words(stage, tokenizer) for stage in tokenizer.pipeline.section("normalizer"))
    return "; ".join(filter(None, words)) or "none"


def _stage_in_words(stage: Stage, tokenizer: Tokenizer) -> str:
    config = stage.config
    if stage.type == "Precompiled":
        return _charsmap_in_words(tokenizer.charsmaps[config["charsmap"]])
    if stage.type == "Replace":
        return f"{quoted(stage.pattern or '', 30)} to {quoted(str(config.get('content')), 30)}"
    if stage.type == "Prepend":
        return f"{quoted(str(config.get('prepend')), 30)} in front"
    if stage.type == "Strip":
        return "white space trimmed"
    if stage.type != "BertNormalizer":
        return _WORDS.get(stage.type, stage.type)
    lowercases = config.get("lowercase", True)
    steps = {
        _WORDS["Nmt"]: config.get("clean_text", True),
        "spaces around Han": config.get("handle_chinese_chars", True),
        _WORDS["StripAccents"]: lowercases if config.get("strip_accents") is None else config["strip_accents"],
        _WORDS["Lowercase"]: lowercases,
    }
    return "; ".join(words for words, is_on in steps.items() if is_on)


@lru_cache(4)
def _charsmap_in_words(charsmap: bytes) -> str:
    rules = rules_in(charsmap)
    sources, targets = rules["source"], rules["target"]
    signs = rules.filter(pc.field("source").isin([*_SIGNS_OF_NFKC])).to_pylist()
    lowercases = {"source": "Ａ", "target": "a"} in signs
    if sum(rule["target"].lower() == _SIGNS_OF_NFKC[rule["source"]].lower() for rule in signs) < len(_SIGNS_OF_NFKC):
        return f"a map of {counted(len(rules), 'rule')}" if len(rules) else ""
    expected = pc.utf8_normalize(sources, "NFKC")
    more = pc.sum(pc.not_equal(targets, pc.utf8_lower(expected) if lowercases else expected)).as_py()
    base = "NFKC with lower-casing" if lowercases else "NFKC"
    return f"{base}, and {counted(more, 'more rule')}" if more else base


def rules_of(tokenizer: Tokenizer, wanted: set[str]) -> dict[str, str]:
    rules = stated_rules(tokenizer)
    for key, content in maps_of(tokenizer).items():
        if key in wanted:
            rules |= zip(*(column.to_pylist() for column in rules_in(content).columns), strict=True)
    return rules


def differing_sources(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return the source of each normalizer rule that only one of two tokenizers has, the shortest first."""
    maps = maps_of(first).keys() ^ maps_of(second).keys()
    ours = rules_of(first, maps)
    theirs = rules_of(second, maps)
    return sorted({source for source, _ in ours.items() ^ theirs.items()}, key=lambda source: (len(source), source))
