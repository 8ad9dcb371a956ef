"""The pre-tokenizer splits text by another pattern than the vocabulary was trained with.

Every token is right, but some texts reach the model as sequences that it never saw. The rule compares the pattern with
that of a tekken.json beside it, of a GGUF's tokenizer.json, of the stored base model, of a known vocabulary, or of a
stored model with the same merges that fits them better. For a GGUF it names the right `tokenizer.ggml.pre`.

It also finds a pattern that cannot match as meant, and SentencePiece scores that a converter made all equal. Where
llama.cpp only approximates the right pattern, that is a note.

Healthy look-alike: SentencePiece GGUFs, which need no `pre`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from vocabdb.behaviour.examples import contrast, shortened
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import FAULT, rule
from vocabdb.check.rules.vocabulary.patterns import reference_for, with_patterns
from vocabdb.edits.draft import set_keys
from vocabdb.edits.stages import copy_sections
from vocabdb.encode.behaviour import Difference, differences
from vocabdb.encode.engines.splitting import patterns_of
from vocabdb.encode.probes import sampled_tokens, telling_tokens
from vocabdb.evidence import Evidence
from vocabdb.loaders.llama_cpp.vocabulary import pre_for, with_stand_in
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_data.probes import ORDINARY, PROBES
from vocabdb_ingest import METASPACE, Tokenizer, Vocabulary

_REGEX_SYNTAX = re.compile(r"\\[ps]|\(\?")
_HURTS = "Everyone, a little: such texts get ids that the model was not trained on."


@rule(
    no_repair=(
        "The files do not hold the right pattern or scores, or llama.cpp lacks it. "
        "`fix --trust MODEL` copies from the source model."
    ),
    hides={FAULT: ("unreachable-token",)},
    repairs=("ids",),
)
def split_rule_differs(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("gguf", "tokenizer.json"):
        if tokenizer.settings.native.get("model") == "llama":
            yield from _equal_scores(file.name, tokenizer)
        elif found := list(_cannot_match(file.name, tokenizer)):
            yield from found
        elif tokenizer.scheme.byte_level:
            yield from list(_compare(file.name, tokenizer, context)) or _approximated(file.name, tokenizer, context)
        else:
            yield from _approximated(file.name, tokenizer, context)


def _example(own: Tokenizer, right: Tokenizer, extra: Sequence[str] = ()) -> Difference | None:
    """Return a short text that the tokenizers `own` and `right` encode differently, with both results, or None.

    Two different regexes can split every text alike, so only such a text proves a fault.
    """
    found = differences(right, own, [*PROBES.values(), *extra, *telling_tokens(right, own)])
    return (
        shortened(min(found, key=lambda each: (each.text not in ORDINARY, len(each.text))), right, own)
        if found
        else None
    )


def _evidence(file: str, example: Difference | None) -> Evidence:
    if example is None:
        return {"file": file}
    return {"file": file, "text": example.text, "file_ids": example.other_ids, "expected_ids": example.ids}


def _cannot_match(file: str, tokenizer: Tokenizer) -> Iterator[Finding]:
    stages = tokenizer.pipeline.section("pre_tokenizer")
    spaces_are_gone = False
    for stage in tokenizer.pipeline.stages:
        pattern = stage.pattern or ""
        others = [other.component() for other in stages if other is not stage]
        spaces_are_gone |= stage.type == "Metaspace" or (pattern, stage.config.get("content")) == (" ", METASPACE)
        if stage.type != "Split":
            continue
        if "String" in stage.config["pattern"] and _REGEX_SYNTAX.search(pattern):
            others.insert(stage.position, stage.component() | {"pattern": {"Regex": pattern}})
            fault, fix = "a regex under the key String, where it never matches", 'Rename that key to "Regex".'
        elif spaces_are_gone and " ?" in pattern and METASPACE not in pattern:
            fault, fix = "a pattern that looks for spaces after they have become ▁", "Remove that Split stage."
        else:
            continue
        right = replace(tokenizer, pipeline=tokenizer.pipeline.replacing(pre_tokenizer=others))
        words = [text for text in sampled_tokens(tokenizer, 400) if text[0] == " "][:20]
        if example := _example(tokenizer, right, [f"a{gap}{word}" for word in words for gap in (",", " ")]):
            message = f"{file} splits text by {fault}: {contrast(example, right, tokenizer)}."
            yield finding(
                "warning", message, _HURTS, fix, _evidence(file, example), copy_sections(file, right, "pre_tokenizer")
            )


def _equal_scores(file: str, tokenizer: Tokenizer) -> Iterator[Finding]:
    table = tokenizer.vocabulary.table
    if pc.count_distinct(table["score"].filter(pc.equal(table["kind"], "normal")), mode="all").as_py() > 1:
        return
    # SentencePiece lists its pieces from the best score down.
    ranked = table.set_column(table.column_names.index("score"), "score", pc.negate(table["id"].cast("float64")))
    right = replace(tokenizer, vocabulary=Vocabulary.from_entries(ranked))
    if example := _example(tokenizer, right, sampled_tokens(tokenizer, 200)):
        yield finding(
            "warning",
            f"All scores in {file} are equal, so llama.cpp joins pieces from the left, and not the best first: "
            f"{contrast(example, right, tokenizer)}.",
            hurts=_HURTS,
            fix="Convert it again with tokenizer.model beside the weights: tokenizer.json has no scores.",
            evidence=_evidence(file, example),
        )


def _approximated(file: str, tokenizer: Tokenizer, context: RuleContext) -> Iterator[Finding]:
    named = context.versions_of("llama.cpp")
    run = with_stand_in(tokenizer, not named or any(version.major <= llama_cpp().tested_build for _, version in named))
    if run is not tokenizer and (example := _example(run, tokenizer)):
        build = str(named[0][0]) if named else f"llama.cpp b{llama_cpp().tested_build}"
        yield finding(
            "warning" if named else "note",
            f"{file} is right, but {build} only approximates the way in which the source cuts text: "
            f"{contrast(example, tokenizer, run)}.",
            hurts="llama.cpp and Ollama users who write in scripts such as Hindi, Thai and Korean.",
            fix="Nothing in the GGUF cures it. Encode such text with the source's tokenizer, and pass the ids.",
            evidence=_evidence(file, example),
        )


def _compare(file: str, tokenizer: Tokenizer, context: RuleContext) -> Iterator[Finding]:
    reference = reference_for(tokenizer, context)
    if reference is None:
        if _has_generic_pattern(tokenizer):
            yield _in_gguf(file, tokenizer, f"{_generic(file, tokenizer)}.", None, None)
        return
    source, expected = reference
    if expected == patterns_of(tokenizer) or tokenizer.settings.cannot_encode:
        return
    right = with_patterns(tokenizer, expected)
    example = _example(tokenizer, right)
    if example is None:
        return
    fault = f"{file} splits text by another pattern than {source}"
    if _has_generic_pattern(tokenizer):
        fault = f"{_generic(file, tokenizer)}, and not by that of {source}"
    message = f"{fault}: {contrast(example, right, tokenizer)}."
    if tokenizer.format == "gguf":
        yield _in_gguf(file, tokenizer, message, example, expected)
        return
    yield finding(
        "warning",
        message,
        hurts=_HURTS,
        fix=f"Copy the pre_tokenizer of {source} into {file}.{_class_fix(right, context)}",
        evidence={**_evidence(file, example), "patterns": patterns_of(tokenizer), "expected_patterns": expected},
        edit=copy_sections(file, right, "pre_tokenizer"),
    )


def _has_generic_pattern(tokenizer: Tokenizer) -> bool:
    return tokenizer.format == "gguf" and tokenizer.settings.native.get("pre") in (None, "", "default")


def _generic(file: str, tokenizer: Tokenizer) -> str:
    pre = tokenizer.settings.native.get("pre") or "absent"
    return f"{file} is a BPE GGUF whose tokenizer.ggml.pre is {pre}, so llama.cpp splits text by a generic pattern"


def _in_gguf(
    file: str, tokenizer: Tokenizer, message: str, example: Difference | None, expected: list[str] | None
) -> Finding:
    name = pre_for(expected, tokenizer) if expected else None
    override = f"load it with --override-kv tokenizer.ggml.pre=str:{name or 'NAME'}"
    return finding(
        "warning",
        message,
        hurts=_HURTS,
        fix=f'Set tokenizer.ggml.pre to "{name}", or {override}.' if name else f"Convert it again, or {override}.",
        evidence={
            **_evidence(file, example),
            "patterns": patterns_of(tokenizer),
            "expected_patterns": expected,
            "pre": tokenizer.settings.native.get("pre"),
            "right_pre": name,
        },
        edit=set_keys(file, {"ggml.pre": name}) if name else None,
    )


def _class_fix(right: Tokenizer, context: RuleContext) -> str:
    """Return extra advice if the transformers tokenizer class would ignore the repaired pre-tokenizer, or else "".

    Some classes build their own regex, whatever the file says. `right` is the tokenizer after the repair.
    """
    repaired = context.transformers.over(right)
    mismatches = (each for each in repaired.mismatches if each.cause == "class")
    return next((f" Then: {repaired.generic_fix(mismatch)}" for mismatch in mismatches), "")
