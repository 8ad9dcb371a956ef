"""Working out which pre-tokenizer regexes (split patterns) a byte-level BPE vocabulary was trained with."""

from dataclasses import replace

from vocabdb.check.context import RuleContext
from vocabdb.encode.engines.splitting import patterns_in, patterns_of, split_by
from vocabdb.encode.probes import sampled_tokens
from vocabdb_data.families import KnownVocabulary, known_vocabularies, split_patterns
from vocabdb_ingest import Tokenizer, byte_level, split, value_key

_SAMPLED = 3000
_MARGIN = 1100


def with_patterns(tokenizer: Tokenizer, patterns: list[str]) -> Tokenizer:
    """Return a copy of `tokenizer` whose pre-tokenizer is byte-level and splits text by the regexes in `patterns`."""
    own = next((stage.config for stage in tokenizer.pipeline.find("ByteLevel", "pre_tokenizer")), {})
    kept = {"trim_offsets": own.get("trim_offsets", True)}
    stages = [*map(split, patterns), byte_level(use_regex=False) | kept]
    if patterns == [split_patterns()["gpt2"]]:
        stages = [byte_level(True, bool(own.get("add_prefix_space"))) | kept]
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(pre_tokenizer=stages))


def reference_for(tokenizer: Tokenizer, context: RuleContext) -> tuple[str, list[str]] | None:
    """Return the name of a trusted source and the pre-tokenizer regexes that it gives for `tokenizer`, or None.

    The sources are tried in this order: tekken.json, the tokenizer.json beside a GGUF, the base model, a well-known
    vocabulary, and a stored model with the same merges.
    """
    for file, tekken in context.vocabulary_files("tekken"):
        return file.name, patterns_of(tekken)
    sources = context.vocabulary_files("tokenizer.json") if tokenizer.format == "gguf" else []
    relatives = [(file.name, source) for file, source in sources]
    if base := context.peers.base_model:
        relatives.append((f"its base model {base.name}", base.tokenizer))
    for name, relative in relatives:
        if _has_same_merges(tokenizer, relative) and not relative.settings.cannot_encode:
            return name, patterns_of(relative)
    if (known := known_vocabulary(tokenizer)) and known.pattern:
        return known.name, [split_patterns().get(name, name) for name in known.pattern.split()]
    return _best_stored(tokenizer, context) if _has_same_merges(tokenizer, context.tokenizer) else None


def sample_hash(tokenizer: Tokenizer, size: int) -> str:
    """Return a hash of the bytes of every 97th token below the id `size`, by which to recognise a known vocabulary.

    Both ends of the range are left out, since special tokens are added and given wrong types there.
    """
    ids = range(_MARGIN, size - _MARGIN, 97)
    rows = tokenizer.rows_at(ids)
    return value_key([rows[token_id]["bytes"].hex() if token_id in rows else None for token_id in ids])


def known_vocabulary(tokenizer: Tokenizer) -> KnownVocabulary | None:
    near = (each for each in known_vocabularies() if each.sample_hash and abs(each.ids - tokenizer.size) < _MARGIN)
    return next((each for each in near if each.sample_hash == sample_hash(tokenizer, each.ids)), None)


def _has_same_merges(first: Tokenizer, second: Tokenizer) -> bool:
    return first.merges is not None and second.merges is not None and first.merges.key == second.merges.key


def _best_stored(tokenizer: Tokenizer, context: RuleContext) -> tuple[str, list[str]] | None:
    """Return a description and the pre-tokenizer regexes of the stored model that best fits `tokenizer`'s merges.

    Training never makes a token that its regexes would cut, so the best ones cut the fewest tokens. A stored model may
    itself be faulty, so the result is None unless it fits clearly better, or `tokenizer` is a GGUF with no `pre`.
    """
    own = patterns_of(tokenizer)
    others = [
        (name, found) for name, pipeline in context.peers.patterns if (found := patterns_in(pipeline)) not in ([], own)
    ]
    texts = sampled_tokens(tokenizer, _SAMPLED) if others else []

    def cuts(patterns: list[str]) -> int:
        return sum(len(split_by(patterns, text)) > 1 for text in texts)

    best = min(others, key=lambda other: cuts(other[1]), default=None)
    is_guess = tokenizer.format == "gguf" and tokenizer.settings.native["pre"] in (None, "", "default")
    if best and (is_guess or cuts(own) > 2 * cuts(best[1]) + len(texts) // 1000):
        return f"the stored model {best[0]}, which has the same merges", best[1]
    return None
