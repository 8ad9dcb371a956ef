"""The normalizer, pre-tokenizer and decoder that transformers' classes supply for bare files such as vocab.txt."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb_data.families import split_patterns
from vocabdb_ingest.assemble.classes import CLASS_DEFAULT, Profile
from vocabdb_ingest.formats.tiktoken_ranks import rank_pipeline
from vocabdb_ingest.model import pipeline as stages
from vocabdb_ingest.model.file_names import RANK_PATTERN
from vocabdb_ingest.model.parts import Merges, Vocabulary
from vocabdb_ingest.model.tokenizer import Settings, Tokenizer

# These classes first run a word segmenter (MeCab, Moses and the like), which no file describes.
_OWN_SEGMENTER = ("bertjapanese", "roformer", "xlm", "flaubert", "fsmt", "biogpt", "herbert", "smiles")
_GENERIC = ("pretrained", "tokenizersbackend")


def complete(tokenizer: Tokenizer, merges: Merges | None, profile: Profile, options: dict[str, Any]) -> Tokenizer:
    """Return the `tokenizer` of a bare vocabulary file with `merges` and the stages that its transformers class adds.

    `profile` holds the defaults of the class, and `options` is tokenizer_config.json.
    """
    if tokenizer.format == "vocab.json" and merges is not None:
        tokenizer = _with_merges(tokenizer, merges, profile, options)
    elif tokenizer.format == "fairseq":
        tokenizer = replace(tokenizer, merges=merges)
    elif tokenizer.format == "tiktoken":
        return _with_pattern(tokenizer, profile, options)
    elif tokenizer.format == "vocab.txt" and profile.name == "esm":
        return _as_residues(tokenizer)
    elif tokenizer.format == "vocab.txt":
        tokenizer = _as_word_pieces(tokenizer, profile, options)
    elif tokenizer.format == "vocab.json" and profile.is_speech_alphabet:
        return _as_speech_alphabet(tokenizer, options)
    if tokenizer.format in ("vocab.json", "vocab.txt") and profile.name in _OWN_SEGMENTER:
        return _cannot_encode(tokenizer, f"the {profile.name} class cuts words with code that no file holds")
    return tokenizer


def _cannot_encode(tokenizer: Tokenizer, reason: str | None) -> Tokenizer:
    return replace(tokenizer, settings=msgspec.structs.replace(tokenizer.settings, cannot_encode=reason))


def _with_merges(tokenizer: Tokenizer, merges: Merges, profile: Profile, options: dict[str, Any]) -> Tokenizer:
    scheme = tokenizer.scheme
    model = {"type": "BPE", "end_of_word_suffix": scheme.word_suffix or None}
    reason = None
    if scheme.byte_level:
        sections = _byte_level_sections("clip" if scheme.word_suffix else profile.name, options)
    else:
        model["unk_token"] = tokenizer.unknown_token
        sections = {}
        if scheme.word_suffix and profile.name in ("", "openaigpt"):
            decoder = {"type": "BPEDecoder", "suffix": scheme.word_suffix}
            sections = {**stages.bert_sections(), "decoder": decoder}
        else:
            reason = "vocab.json and merges.txt do not say how this class cuts words"
    pipeline = stages.Pipeline.of(model=model, **sections)
    tokenizer = _with_merged_names_as_text(tokenizer, merges)
    return _cannot_encode(replace(tokenizer, merges=merges, pipeline=pipeline), reason)


def _with_merged_names_as_text(tokenizer: Tokenizer, merges: Merges) -> Tokenizer:
    """Return a byte-level `tokenizer` in which names such as `</s>` are ordinary tokens if `merges` produce them.

    Qwen's merges build `</s>`, so in Qwen that is text and not a special token.
    """
    results = pc.binary_join_element_wise(merges.table["left_token"], merges.table["right_token"], "")
    names = tokenizer.layer_table["token"]
    merged = set(results.filter(pc.is_in(results, names)).to_pylist())
    if not merged or not tokenizer.scheme.byte_level:
        return tokenizer
    learnt = tokenizer.layer_table.filter(pc.is_in(names, pa.array(merged)))
    learnt = learnt.set_column(learnt.column_names.index("kind"), "kind", pa.repeat("normal", len(learnt)))
    entries = pa.concat_tables([tokenizer.vocabulary.table, learnt]).sort_by("id").combine_chunks()
    layer = tuple(token for token in tokenizer.layer if token.token not in merged)
    return replace(tokenizer, vocabulary=Vocabulary.from_entries(entries), layer=layer)


def _byte_level_sections(family: str, options: dict[str, Any]) -> dict[str, Any]:
    unsplit = stages.byte_level(use_regex=False)
    sections: dict[str, Any] = {"decoder": stages.byte_level()}
    if family == "clip":
        sections["normalizer"] = [
            {"type": "NFC"},
            stages.replace_stage(r"\s+", " ", "Regex"),
            {"type": "Lowercase"},
        ]
        sections["pre_tokenizer"] = [stages.split(split_patterns()["clip"], "Removed", invert=True), unsplit]
    elif family == "qwen2":
        sections["normalizer"] = {"type": "NFC"}
        sections["pre_tokenizer"] = [stages.split(split_patterns()["qwen"]), unsplit]
    else:
        sections["pre_tokenizer"] = stages.byte_level(add_prefix_space=options.get("add_prefix_space") is True)
    return sections


def _with_bert_options(tokenizer: Tokenizer, options: dict[str, Any]) -> Tokenizer:
    strip_accents = options.get("strip_accents")
    sections = stages.bert_sections(
        lowercase=options.get("do_lower_case") is not False,
        strip_accents=strip_accents if isinstance(strip_accents, bool) else None,
        chinese=options.get("tokenize_chinese_chars") is not False,
    )
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(**sections))


_LAST_CASED = 0x1F000  # no later character has a case


def _as_speech_alphabet(tokenizer: Tokenizer, options: dict[str, Any]) -> Tokenizer:
    """Return `tokenizer` with the stages of a CTC speech tokenizer, such as Wav2Vec2's.

    It encodes one character at a time, with a delimiter such as `|` for the space.
    """
    delimiter = tokenizer.scheme.space or " "
    raised = _upper_cased(tokenizer) if options.get("do_lower_case") is True else {}
    lowered = {upper: lower for lower, upper in raised.items() if upper.lower() == lower}
    pipeline = tokenizer.pipeline.replacing(
        normalizer=[stages.replace_stage(*pair) for pair in (*raised.items(), (" ", delimiter))],
        pre_tokenizer=stages.split(r"[\s\S]"),
        decoder=[*(stages.replace_stage(*pair) for pair in ((delimiter, " "), *lowered.items())), {"type": "Fuse"}],
    )
    # The class takes the spaces around each token of several characters.
    longer = [token for token in tokenizer.layer if len(token.token) > 1]
    flags = {"declared_in": CLASS_DEFAULT, "lstrip": True, "rstrip": True}
    layer = tuple(msgspec.structs.replace(token, **flags) if token in longer else token for token in tokenizer.layer)
    return _cannot_encode(replace(tokenizer, layer=layer, pipeline=pipeline), None)


def _upper_cased(tokenizer: Tokenizer) -> dict[str, str]:
    """Map letters to their upper-case forms, for each letter whose ids may change when the text is upper-cased.

    Despite the name of the option, Wav2Vec2's tokenizer upper-cases the text under `do_lower_case`.
    """
    known = {name for name in tokenizer.tokens["token"].to_pylist() if name and len(name) == 1}
    cased = ((letter, letter.upper()) for letter in map(chr, range(_LAST_CASED)) if letter != letter.upper())
    return {letter: upper for letter, upper in cased if letter in known or upper[1:] or upper in known}


def _as_residues(tokenizer: Tokenizer) -> Tokenizer:
    """Return `tokenizer` with the pre-tokenizer of ESM, a protein model.

    ESM cuts out every vocabulary token wherever it occurs. The text left between them becomes the unknown token.
    """
    names = sorted(filter(None, tokenizer.tokens["token"].to_pylist()), key=len, reverse=True)
    cuts = [{"type": "WhitespaceSplit"}, stages.split("|".join(map(re.escape, names)))]
    return _cannot_encode(replace(tokenizer, pipeline=tokenizer.pipeline.replacing(pre_tokenizer=cuts)), None)


def with_source_pieces(tokenizer: Tokenizer, source: Tokenizer) -> Tokenizer:
    """Return a Marian model's vocab.json `tokenizer` with the scores and stages of its source.spm (`source`).

    Marian splits text with source.spm, and looks up the ids of the pieces in vocab.json.
    """
    entries, pieces = tokenizer.vocabulary.table, source.vocabulary.table
    scores = pieces["score"].take(pc.index_in(entries["token"], pieces["token"]))
    vocabulary = Vocabulary.from_entries(entries.set_column(entries.column_names.index("score"), "score", scores))
    others = pieces.filter(pc.invert(pc.is_in(pieces["token"], entries["token"])))
    unnumbered = dict(zip(others["token"].to_pylist(), others["score"].to_pylist(), strict=True))
    settings = Settings("marian", native=source.settings.native | {"unnumbered": unnumbered})
    return replace(
        tokenizer, vocabulary=vocabulary, pipeline=source.pipeline, charsmaps=source.charsmaps, settings=settings
    )


def _with_pattern(ranks: Tokenizer, profile: Profile, options: dict[str, Any]) -> Tokenizer:
    pattern = options.get(RANK_PATTERN)
    if not isinstance(pattern, str):
        if ranks.settings.family or profile.name not in _GENERIC:
            return ranks
        pattern = split_patterns()["llama3"]  # transformers splits every rank file as it does Llama 3's
    return _cannot_encode(replace(ranks, pipeline=rank_pipeline(pattern)), None)


def _as_word_pieces(tokenizer: Tokenizer, profile: Profile, options: dict[str, Any]) -> Tokenizer:
    if tokenizer.algorithm != "WordPiece":
        if not profile.is_bert:
            return tokenizer
        pipeline = stages.Pipeline.of(**stages.word_piece_sections(tokenizer.unknown_token or "[UNK]"))
        tokenizer = _cannot_encode(replace(tokenizer, pipeline=pipeline), None)
    return _with_bert_options(tokenizer, options)
