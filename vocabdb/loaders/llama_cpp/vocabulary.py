"""The tokenizer behaviour that is compiled into llama.cpp and not stated in a GGUF: split patterns and stop tokens."""

from collections.abc import Collection
from dataclasses import replace

import msgspec

from vocabdb.encode.engines.splitting import split_by
from vocabdb.encode.probes import sampled_tokens
from vocabdb_data.llama_cpp import Pre, llama_cpp
from vocabdb_data.probes import PROBES
from vocabdb_ingest import BYTE_CHARACTERS, ModelFiles, Settings, Tokenizer, byte_level, split, template


def with_stand_in(tokenizer: Tokenizer, in_tested_build: bool = False) -> Tokenizer:
    """Return a GGUF's tokenizer with llama.cpp's approximations in place of the exact split patterns or normalizer.

    `in_tested_build` adds the quirks of the one build that vocabdb emulates.
    """
    if tokenizer.format == "gguf" and tokenizer.algorithm == "WordPiece":
        return _with_base_letters(tokenizer) if in_tested_build else tokenizer
    pre = llama_cpp().pre.get(tokenizer.settings.native.get("pre") or "") if tokenizer.scheme.byte_level else None
    name = pre and (pre.stand_in or (pre.old_stand_in if in_tested_build else None))
    if pre is None:
        return tokenizer
    stand_ins = llama_cpp().stand_ins[name] if name else [""] * len(pre.patterns)
    patterns = [stand_in or own for stand_in, own in zip(stand_ins, pre.patterns, strict=True)]
    if in_tested_build:  # its list of ASCII symbols lacks the tilde
        patterns = [pattern.replace(r"\p{S}", r"[\p{S}&&[^~]]") for pattern in patterns]
    if in_tested_build and tokenizer.settings.native["pre"] in llama_cpp().always_merging:
        tokenizer = replace(tokenizer, pipeline=tokenizer.pipeline.replacing(model={"type": "BPE"}))
    if patterns == [*pre.patterns]:
        return tokenizer
    stages = [*map(split, patterns), byte_level(use_regex=False)]
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(pre_tokenizer=stages))


def in_tested_build(tokenizer: Tokenizer) -> Tokenizer:
    """Return a GGUF's tokenizer with the quirks of the llama.cpp build that vocabdb emulates.

    For example, that build drops a byte that has no token after merging, and not before.
    """
    run = with_stand_in(tokenizer, in_tested_build=True)
    if not (tokenizer.scheme.byte_level and tokenizer.missing_bytes):
        return run
    missing = "".join(f"\\x{{{ord(BYTE_CHARACTERS[byte]):x}}}" for byte in tokenizer.missing_bytes)
    stages = [*(stage.component() for stage in run.pipeline.section("pre_tokenizer")), split(f"[{missing}]", "Removed")]
    return replace(run, pipeline=run.pipeline.replacing(pre_tokenizer=stages))


def _with_base_letters(tokenizer: Tokenizer) -> Tokenizer:
    """Return a WordPiece tokenizer that strips accents as llama.cpp does, with its approximation of NFD.

    llama.cpp keeps only the first part of each decomposed character, so a Korean syllable loses its vowel.
    """
    (stage,) = tokenizer.pipeline.section("normalizer")
    if not (stage.config["lowercase"] if stage.config["strip_accents"] is None else stage.config["strip_accents"]):
        return tokenizer
    stages = [stage.component() | {"strip_accents": False}]
    settings = msgspec.structs.replace(tokenizer.settings, native=tokenizer.settings.native | {"base_letters": True})
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(normalizer=stages), settings=settings)


def with_pre(tokenizer: Tokenizer, name: str, adds_bos: bool | None) -> Tokenizer:
    """Return a byte-level GGUF's tokenizer as it would be with `tokenizer.ggml.pre` set to `name`.

    `adds_bos` is the file's `add_bos_token` key, or None if it has none.
    """
    pre = llama_cpp().pre[name]
    pipeline = tokenizer.pipeline
    stages = [*map(split, pre.patterns), byte_level(use_regex=False)]
    pipeline = pipeline.replacing(pre_tokenizer=stages, model={"type": "BPE", "ignore_merges": pre.ignore_merges})
    if adds_bos is None and not pre.adds_bos:
        pipeline = pipeline.replacing(post_processor=template([], [("", i) for i in pipeline.bos_and_eos()[1]]))
    return replace(tokenizer, pipeline=pipeline, settings=Settings(native=tokenizer.settings.native | {"pre": name}))


def stop_ids(model_files: ModelFiles, tokenizer: Tokenizer, without: Collection[str] = ()) -> list[int]:
    """Return the ids at which llama.cpp stops generating. `without` names stop tokens that an older build lacks."""
    facts = llama_cpp()
    by_name = tokenizer.ids_of(name for name in facts.stops if name not in without)
    ids = {
        token_id
        for name, token_id in by_name.items()
        if not any({*group.split()} <= by_name.keys() for group in facts.not_stops.get(name, ()))
    }
    own = [claim for claim in model_files.claims if claim.claimed_by == model_files.primary.name]
    stated = {claim.role: claim.id for claim in own if claim.token is not None}
    roles = facts.default_ids.get(tokenizer.settings.native["model"], {}) | stated
    stopping = (roles.get(role) for role in ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"))
    return sorted(ids | {i for i in stopping if i is not None and i <= tokenizer.highest_id})


def pre_for(patterns: list[str], tokenizer: Tokenizer) -> str | None:
    """Return the `tokenizer.ggml.pre` value under which llama.cpp splits text as `patterns` do, or None if none fits.

    Among several, it prefers one that matches `tokenizer` in `ignore_merges` and in adding a BOS.
    """
    texts = [*PROBES.values(), *sampled_tokens(tokenizer, 300)]
    facts = llama_cpp()
    rows = {pre: name for name, pre in reversed(facts.pre.items()) if pre.patterns and not pre.marks_spaces}
    fitting = [pre for pre in rows if list(pre.patterns) == patterns] or [
        pre for pre in rows if all(split_by(pre.patterns, text) == split_by(patterns, text) for text in texts)
    ]
    is_llama_3 = tokenizer.id_of("<|begin_of_text|>") is not None
    # A GGUF's ignore_merges follows from its `pre`, which is the value in doubt, so go by the vocabulary.
    takes_whole = is_llama_3 if tokenizer.format == "gguf" else tokenizer.pipeline.model.config.get("ignore_merges")

    def distance(pre: Pre) -> tuple[bool, bool, bool, int]:
        unlike = (pre.ignore_merges != bool(takes_whole), pre.adds_bos != is_llama_3)
        return rows[pre] in facts.recent, *unlike, list(facts.pre).index(rows[pre])

    return rows[min(fitting, key=distance)] if fitting else None
