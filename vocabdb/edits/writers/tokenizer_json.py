"""Writing a tokenizer that was read from any format as a tokenizer.json."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import regex

from vocabdb.edits.writers import InexpressibleError
from vocabdb.edits.writers.side_files import cut_out, listing, placeholder
from vocabdb.encode.engines.hugging_face import component_of, word_piece_names
from vocabdb.encode.engines.merges import BY_ID, BY_SCORE, implied_merges
from vocabdb_ingest import METASPACE, SEQUENCE_KEYS, Tokenizer, replace_stage, split, template, to_byte_level

Document = dict[str, Any]


def documents(tokenizer: Tokenizer) -> Iterator[Document]:
    """Yield candidate tokenizer.json documents for `tokenizer`, starting with the likeliest to give the same ids."""
    engine = tokenizer.settings.engine
    if engine in ("rwkv", "marian") or tokenizer.algorithm == "Char":
        kinds = {"rwkv": "takes the longest token each time", "marian": "cuts by one vocabulary and numbers by another"}
        raise InexpressibleError(f"tokenizer.json has no model that {kinds.get(engine, 'cuts as this one does')}.")
    document = _document(tokenizer)
    if engine != "sentencepiece":
        yield document
        return
    normalizers, splitters = _stages_for_pieces(tokenizer)
    if any(tokenizer.charsmaps.values()):
        # tokenizers maps a letter with several accents by its first ones alone, unless they are composed before.
        yield from _from_pieces(document, tokenizer, [{"type": "NFC"}, *normalizers], splitters)
    yield from _from_pieces(document, tokenizer, normalizers, splitters)


def section_of(tokenizer: Tokenizer, section: str) -> Document | None:
    stages = [component_of(tokenizer, stage) for stage in tokenizer.pipeline.section(section)]
    return _section(section, [*map(_in_oniguruma, stages)] if tokenizer.settings.engine == "tiktoken" else stages)


def _in_oniguruma(stage: Document) -> Document:
    """Return the pipeline step `stage` with its tiktoken regex translated for Oniguruma, the engine of `tokenizers`.

    In Oniguruma, `{1,3}+` repeats the counted group instead of being possessive, and `$` matches at the end of any
    line.
    """
    if "Regex" not in stage.get("pattern", ()):
        return stage
    pattern = regex.sub(r"(\{\d+,\d*\})\+", r"\1", stage["pattern"]["Regex"])
    return stage | {"pattern": {"Regex": pattern.replace("+$", r"+\z")}}


def _section(section: str, stages: list[Document]) -> Document | None:
    return {"type": "Sequence", SEQUENCE_KEYS[section]: stages} if stages[1:] else next(iter(stages), None)


def post_processor(tokenizer: Tokenizer, bos_and_eos: tuple[list[int], list[int]]) -> Document | None:
    before, after = ([(tokenizer.name_at(i) or "", i) for i in ids] for ids in bos_and_eos)
    if not (before or after):
        return None
    stage = template(before, after)
    # BERT has one [CLS] for a pair, and RoBERTa two separators between its texts.
    opening = [] if tokenizer.algorithm == "WordPiece" else after if before and tokenizer.scheme.byte_level else None
    second = template(before if opening is None or not after else opening, after)["single"]
    second = [
        {kind: {"id": "B" if kind == "Sequence" else item["id"], "type_id": int(not opening)}}
        for piece in second
        for kind, item in piece.items()
    ]
    return {"type": stage["type"], "single": stage["single"], "pair": stage["single"] + second} | stage


def spelled(tokenizer: Tokenizer) -> pa.Table:
    """Return the table of tokens to write, without the filler entries that pad the end of the vocabulary.

    Tokens held as raw bytes, as in tiktoken, get GPT-2's byte-level spelling: b" cat" becomes `Ġcat`.
    """
    table = tokenizer.tokens.filter(pc.field("id") <= tokenizer.highest_id)
    if not tokenizer.scheme.raw:
        return table
    own = {token.id: token.bytes.decode(errors="replace") for token in tokenizer.layer}
    rows = zip(table["id"].to_pylist(), table["bytes"].to_pylist(), strict=True)
    return table.set_column(
        1, "token", pa.array([own.get(i) or to_byte_level(value) for i, value in rows], pa.string())
    )


def merges_of(tokenizer: Tokenizer, tokens: pa.Table) -> list[tuple[str, str]]:
    """Return the BPE merges of `tokenizer` as (left, right) pairs.

    A format with only ranks or scores has no merge list, so every split of one of `tokens` into two others becomes a
    merge.
    """
    if tokenizer.settings.engine == "tokenizers":
        merges = tokenizer.merges.table if tokenizer.merges else None
    else:
        merges = implied_merges(
            tokens.filter(pc.field("kind") == "normal"), BY_ID if tokenizer.scheme.raw else BY_SCORE
        )
    return list(zip(*(column.to_pylist() for column in merges.columns), strict=True)) if merges else []


def _document(tokenizer: Tokenizer) -> Document:
    is_json = tokenizer.format == "tokenizer.json"
    wrapper = None if is_json else post_processor(tokenizer, tokenizer.pipeline.bos_and_eos())
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": token_id, **entry} for token_id, entry in cut_out(tokenizer).items()],
        "normalizer": section_of(tokenizer, "normalizer"),
        "pre_tokenizer": section_of(tokenizer, "pre_tokenizer"),
        "post_processor": section_of(tokenizer, "post_processor") if is_json else wrapper,
        "decoder": section_of(tokenizer, "decoder"),
        "model": _model(tokenizer),
    }


def _model(tokenizer: Tokenizer) -> Document:
    model = tokenizer.pipeline.model.component()
    tokens = _entries(tokenizer)
    is_marked = tokenizer.format == "gguf" and tokenizer.algorithm == "WordPiece"
    names = word_piece_names(tokens) if is_marked else tokens["token"].to_pylist()
    ids = tokens["id"].to_pylist()
    if tokenizer.algorithm == "Unigram":
        rows = dict(zip(ids, zip(names, tokens["score"].fill_null(0.0).to_pylist(), strict=True), strict=True))
        model.pop("unk_token", None)
        model["unk_id"] = tokenizer.id_of(tokenizer.unknown_token or "")
        return model | {"vocab": [list(rows.get(i, (placeholder(i), 0.0))) for i in range(ids[-1] + 1)]}
    model["vocab"] = dict(zip(names, ids, strict=True))
    if tokenizer.algorithm == "BPE":
        merges = merges_of(tokenizer, tokens)
        # Strings load in every release, but cannot hold a space.
        has_spaces = any(" " in left + right for left, right in merges)
        model["merges"] = [[*pair] if has_spaces else " ".join(pair) for pair in merges]
    return model


def _entries(tokenizer: Tokenizer) -> pa.Table:
    """Return the tokens to write into `model.vocab` of a tokenizer.json.

    Added tokens are left out only if their ids directly follow the vocabulary's. `tokenizers` numbers them on from its
    end, so after a gap they must be in `model.vocab` too.
    """
    tokens = spelled(tokenizer)
    outside = [token.id for token in tokenizer.added_tokens if not token.in_model]
    counts_on = outside == list(range(len(tokens) - len(outside), len(tokens)))
    return tokens.filter(~pc.field("id").isin(outside)) if outside and counts_on else tokens


def _from_pieces(
    document: Document, tokenizer: Tokenizer, normalizers: list[Document], splitters: list[Document]
) -> Iterator[Document]:
    document["model"] |= {"fuse_unk": True} if tokenizer.algorithm == "BPE" else {}
    document = document | {"normalizer": _section("normalizer", normalizers)}
    document |= {"pre_tokenizer": _section("pre_tokenizer", splitters)}
    own = [token for token in tokenizer.layer if token.declared_in == "sentencepiece"]
    if not own or not tokenizer.settings.native["add_dummy_prefix"]:
        added = [{"id": token.id, **listing(token), "normalized": METASPACE in token.token} for token in own]
        yield document | {"added_tokens": sorted(document["added_tokens"] + added, key=lambda entry: entry["id"])}
    if own:
        # SentencePiece finds its user-defined pieces after the prefix is on, and adds none after them.
        names = sorted((token.token for token in own), key=len, reverse=True)
        cut = split("|".join(regex.escape(name, literal_spaces=True) for name in names))
        model = document["model"] | ({"ignore_merges": True} if tokenizer.algorithm == "BPE" else {})
        yield document | {"pre_tokenizer": _section("pre_tokenizer", [*splitters, cut]), "model": model}


def _stages_for_pieces(tokenizer: Tokenizer) -> tuple[list[Document], list[Document]]:
    native = tokenizer.settings.native
    if native.get("treat_whitespace_as_suffix"):
        raise InexpressibleError("tokenizer.json cannot put the mark of a space after a word.")
    normalizers = [component_of(tokenizer, stage) for stage in tokenizer.pipeline.find("Precompiled")]
    if native["remove_extra_whitespaces"]:
        normalizers += [replace_stage(r"\A +| +\z", "", "Regex"), replace_stage(" {2,}", " ", "Regex")]
    is_first_only = native["add_dummy_prefix"] and native.get("prefix_first_only")
    normalizers += [{"type": "Prepend", "prepend": METASPACE}] * (native["add_dummy_prefix"] and not is_first_only)
    normalizers += [replace_stage(" ", METASPACE)] * native.get("escape_whitespaces", True)
    # Metaspace adds no mark to a text that starts with one. So one stage adds a plain space, and the next marks it.
    marks = ((" ", "first"), (METASPACE, "never")) if is_first_only else ()
    return normalizers, [{"type": "Metaspace", "replacement": m, "prepend_scheme": s, "split": False} for m, s in marks]
