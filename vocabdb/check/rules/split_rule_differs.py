"""The text is split by another pattern than the vocabulary was trained with.

Every token is right, but some texts reach the model as sequences that it never saw. The rule compares the
pattern with that of a tekken.json beside it, of a GGUF's tokenizer.json, of the stored base model with the
same merges, or of a known vocabulary. A BPE GGUF whose `pre` is absent or `default` gets llama.cpp's
generic pattern.

Healthy look-alike: SentencePiece GGUFs, which need no `pre`.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.encode.engines.splitting import split_by
from vocabdb.output.display import quoted
from vocabdb_data.families import known_vocabularies, split_patterns
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Tokenizer

ERROR_TEXTS = (
    "missing pre-tokenizer type",
    "GENERATION QUALITY WILL BE DEGRADED",
    "incorrect regex pattern",
    "fix_mistral_regex",
    "BPE pre-tokenizer was not recognized",
)


def check(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("gguf", "tokenizer.json"):
        native = tokenizer.settings.native
        if native.get("model") == "gpt2" and native.get("pre") in (None, "default"):
            yield finding(
                "warning",
                f"{file.name} is a BPE GGUF whose tokenizer.ggml.pre is {native['pre'] or 'absent'}, "
                "so llama.cpp splits text by a generic pattern.",
                hurts="llama.cpp and Ollama users: numbers, code and contractions get ids unlike training's.",
                fix="Convert it again, or load it with --override-kv tokenizer.ggml.pre=str:NAME.",
                evidence={"file": file.name, "pre": native["pre"]},
            )
        elif tokenizer.scheme.byte_level and not tokenizer.settings.cannot_encode:
            yield from _compare(file.name, tokenizer, context)


def patterns_of(tokenizer: Tokenizer) -> list[str]:
    patterns = []
    for stage in tokenizer.pipeline.section("pre_tokenizer"):
        if stage.type == "Split" and "Regex" in stage.config.get("pattern", {}):
            patterns.append(stage.pattern or "")
        elif stage.type == "ByteLevel" and stage.config.get("use_regex", True):
            patterns.append(split_patterns()["gpt2"])
        elif stage.type == "Digits":
            patterns.append(r"\p{N}" if stage.config.get("individual_digits") else r"\p{N}+")
    return patterns


def _reference(tokenizer: Tokenizer, context: RuleContext) -> tuple[str, list[str]] | None:
    for file, tekken in context.vocabulary_files("tekken"):
        return file.name, patterns_of(tekken)
    sources = context.vocabulary_files("tokenizer.json") if tokenizer.format == "gguf" else []
    relatives = [(file.name, source) for file, source in sources]
    if base := context.peers.base_model:
        relatives.append((f"its base model {base[0]}", base[1]))
    for name, relative in relatives:
        if _has_same_merges(tokenizer, relative) and not relative.settings.cannot_encode:
            return name, patterns_of(relative)
    for known in known_vocabularies():
        if known.pattern and known.bytes_hash == tokenizer.vocabulary.summary.bytes_hash:
            return known.name, [split_patterns()[known.pattern]]
    return None


def _has_same_merges(first: Tokenizer, second: Tokenizer) -> bool:
    return first.merges is not None and second.merges is not None and first.merges.key == second.merges.key


def _compare(file: str, tokenizer: Tokenizer, context: RuleContext) -> Iterator[Finding]:
    own, reference = patterns_of(tokenizer), _reference(tokenizer, context)
    if reference is None or reference[1] == own:
        return
    source, expected = reference
    texts = [word for probe in PROBES.values() for word in probe.split()] + list(PROBES.values())
    # Two spellings of a pattern can mean the same, so only a text that splits differently counts.
    if text := next((text for text in texts if split_by(own, text) != split_by(expected, text)), None):
        got, wanted = ("|".join(split_by(patterns, text)) for patterns in (own, expected))
        yield finding(
            "warning",
            f"{file} splits text by another pattern than {source}: {quoted(got)}, not {quoted(wanted)}.",
            hurts="Everyone, a little: such texts get ids that the model was not trained on.",
            fix=f"Copy the pattern from {source}.",
            evidence={"file": file, "text": text, "patterns": own, "expected_patterns": expected},
        )
