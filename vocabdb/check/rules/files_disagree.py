"""Two files of one model disagree on its tokens, or on how a text is cut into them.

Each loader trusts another file: transformers takes tokenizer.json, llama.cpp's converter and slow
tokenizers take tokenizer.model. The same prompt then reaches the model as different ids. An id with
two tokens is an error. It is a warning if one file omits a token that another declares, has thousands of tokens more
than its sibling, or encodes ordinary words differently.

Healthy look-alike: families such as XLM-R, whose ids are offset from SentencePiece's. A spare or control
slot that one file merely renames is a warning.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import msgspec

from vocabdb.check.conflicts import Conflict, against_declarations, between_declarations, between_vocabularies
from vocabdb.check.context import EXAMPLES_KEPT, RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.loaders import contrast, renumbered
from vocabdb.encode.behaviour import Difference, differences
from vocabdb.encode.probing import sampled_tokens
from vocabdb.output.display import counted, listed, quoted
from vocabdb_data.probes import ORDINARY
from vocabdb_ingest import TOKENIZER_CONFIG, Declaration, Tokenizer

ERROR_TEXTS = (
    "Duplicate token",
    "Vocab size mismatch",
    "replacing token",
    "Wrong index found for",
    "Non-consecutive added token",
    "Expected vocab size",
    "added token IDs to be sequential",
    "The tokenizer's vocab size does not match",
    "slow and fast tokenizers",
)
# These number something else: Marian's .spm files only cut text, and a fairseq dictionary may list BPE ids.
_UNRELATED = ({"vocab.json", "sentencepiece"}, {"fairseq"})


_MANY_TOKENS = 1000
_SAMPLED = 60


def check(context: RuleContext) -> Iterator[Finding]:
    reported: set[int] = set()
    by_ids = list(_by_ids(context, reported))
    yield from by_ids
    yield from _by_omission(context, reported)
    yield from _by_numbering(context, reported)
    own = context.vocabulary_files()[0]
    for file, other in context.vocabulary_files("sentencepiece", "vocab.json", "vocab.txt", "tokenizer.json"):
        is_comparable = not file.is_primary and not any(kind <= {own[0].format, file.format} for kind in _UNRELATED)
        if is_comparable and all(found.severity != "error" for found in by_ids):
            yield from list(_by_size(own[0].name, own[1], file.name, other)) or _by_behaviour(
                own[0].name, own[1], file.name, other
            )


def _by_omission(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    file, own = context.vocabulary_files()[0]
    if own.format != "tokenizer.json":
        return
    declared = [token for token in context.tokenizer.added_tokens if token.declared_id is not None]
    omitted = [t for t in declared if t.declared_in != "tokenizer.json" and t.is_appended and t.id not in reported]
    if omitted:
        text = omitted[0].token
        yield finding(
            "warning",
            f"{omitted[0].declared_in} declares {counted(len(omitted), 'token')} that {file.name} lacks: "
            f"{token_list(omitted)}.",
            hurts=f"Engines that read {file.name} alone: they cut such a token into pieces.",
            fix=f"Add each to added_tokens in {file.name}, as saving the tokenizer with transformers does.",
            evidence=token_evidence(omitted) | {"files": [file.name, omitted[0].declared_in], "text": text},
        )


def _by_numbering(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    """transformers takes the added tokens from the config, and counts them on from the vocabulary."""
    loaders = context.loaders
    for departure in (found for found in loaders.departures if found.cause == "numbering"):
        moved = renumbered(context.tokenizer, departure.loadings[0].tokenizer or context.tokenizer)
        name, stated, loaded = moved[0]
        if stated in reported and not loaders.named:
            continue
        label, is_lost = loaders.label(departure.loadings), loaded is None
        yield finding(
            "error" if loaders.named and not loaders.is_unanimous(departure) else "warning",
            f"added_tokens_decoder in {TOKENIZER_CONFIG} omits {counted(len(moved), 'added token')}, "
            f"so {label} cuts {quoted(name)} ({stated}) into pieces."
            if is_lost
            else f"The added tokens in {TOKENIZER_CONFIG} leave gaps between their ids. {label} closes them, "
            f"so {quoted(name)} gets the id {loaded}, not {stated}.",
            hurts=f"Everyone on {label} whose text holds such a token.",
            fix="List every added token in added_tokens_decoder, and fill each gap with a placeholder token.",
            evidence={"files": [TOKENIZER_CONFIG], "ids": [token_id for _, token_id, _ in moved]}
            | {"tokens": [each for each, _, _ in moved[:EXAMPLES_KEPT]], **loaders.example(departure)[1]},
        )


def _by_size(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> Iterator[Finding]:
    sizes = {first_name: first.vocabulary.summary.size, second_name: second.vocabulary.summary.size}
    smaller, larger = sorted(sizes, key=lambda name: sizes[name])
    # A vocab.json may hold what tokenizer.json has as added tokens, so those count for the smaller side.
    if sizes[larger] - (first if smaller == first_name else second).size >= _MANY_TOKENS:
        yield finding(
            "warning",
            f"{larger} has {sizes[larger]:,} ordinary tokens, and {smaller} only {sizes[smaller]:,}.",
            hurts=f"Anyone who loads {smaller}: it neither produces nor decodes the others.",
            fix=f"If the vocabulary was extended, delete {smaller} or make it again from {larger}.",
            evidence={"files": [larger, smaller], "sizes": sizes},
        )


def _by_behaviour(first_name: str, first: Tokenizer, second_name: str, second: Tokenizer) -> Iterator[Finding]:
    if first.settings.cannot_encode or second.settings.cannot_encode or "vocab.txt" in (first.format, second.format):
        return
    if "vocab.json" in (first.format, second.format):  # it has no pipeline of its own, so only the merges can differ
        if first.merges is None or second.merges is None or first.merges.key == second.merges.key:
            return
        second = replace(second, pipeline=first.pipeline)
    first, second = map(_without_added, (first, second))
    texts = [
        *sorted(ORDINARY),
        " ".join(text.strip() for text in sampled_tokens(first, _SAMPLED) if text.strip().isalpha()),
    ]
    # The first word is `leading-space-mismatch`'s, and unknown text is no token's.
    found = [
        each for each in differences(first, second, [f"a {text}" for text in texts if text]) if _is_telling(each, first)
    ]
    if found:
        example = min(found, key=lambda each: len(each.text))
        yield finding(
            "warning",
            f"{first_name} and {second_name} have the same tokens, but cut ordinary words differently. "
            f"With {second_name}, {contrast(example, first, second)}.",
            hurts="Anyone who loads the file that the weights were not trained with.",
            fix="Keep the file that matches the weights, usually the base model's, and make the other from it.",
            evidence={
                "files": [first_name, second_name],
                "text": example.text,
                "file_ids": example.ids,
                "other_ids": example.other_ids,
            },
        )


def _is_telling(found: Difference, tokenizer: Tokenizer) -> bool:
    unknown = tokenizer.id_of(tokenizer.unknown_token or "")
    return unknown not in (*found.ids, *found.other_ids) and found.ids[:1] == found.other_ids[:1]


def _without_added(tokenizer: Tokenizer) -> Tokenizer:
    layer = (
        t if t.declared_in == "sentencepiece" or t.in_model else msgspec.structs.replace(t, declared_in=None)
        for t in tokenizer.layer
    )
    return replace(tokenizer, layer=tuple(layer))


def _by_ids(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    files = context.vocabulary_files()
    for (first_file, first), (second_file, second) in combinations(files, 2):
        formats = {first.format, second.format}
        is_comparable = not any(kind <= formats for kind in _UNRELATED)
        if is_comparable and (first_file.is_primary or files[0][1].format == "fairseq"):
            conflicts = between_vocabularies(first, second)
            yield from _disagreement(first_file.name, second_file.name, conflicts, reported)
    by_file: dict[str, list[Declaration]] = {}
    for declaration in context.model_files.declarations:
        by_file.setdefault(declaration.file, []).append(declaration)
    for name, declarations in by_file.items():
        conflicts = against_declarations(files[0][1], declarations)
        yield from _disagreement(files[0][0].name, name, conflicts, reported)
    for first_name, second_name in combinations(by_file, 2):
        conflicts = between_declarations(by_file[first_name], by_file[second_name])
        yield from _disagreement(first_name, second_name, conflicts, reported)


def _disagreement(first: str, second: str, conflicts: list[Conflict], reported: set[int]) -> Iterator[Finding]:
    """`reported` gathers ids, so that a third file which takes one side is no further finding."""
    conflicts = sorted((c for c in conflicts if c.id not in reported), key=lambda c: not c.is_error)
    reported.update(conflict.id for conflict in conflicts)
    if not conflicts:
        return
    is_error = conflicts[0].is_error
    ids = counted(len(conflicts), "id" if is_error else "spare or control id")
    shown = conflicts[:2]
    moves = [conflict.moved for conflict in shown if conflict.moved]
    in_first = [(c.id, c.first) for c in shown] + [(token_id, name) for name, token_id, _ in moves]
    in_second = [(c.id, c.second) for c in shown] + [(token_id, name) for name, _, token_id in moves]
    yield finding(
        "error" if is_error else "warning",
        f"{first} and {second} {'disagree on' if is_error else 'have different names for'} {ids}. "
        f"In {first}, {_slots(in_first)}. In {second}, {_slots(in_second)}.",
        hurts="Anyone who loads the file that the weights were not trained with."
        if is_error
        else "Tools that read only one of the files: they cut the other's names into pieces.",
        fix="Keep the file that matches the weights, usually the base model's, and make the other from it.",
        evidence={
            "files": [first, second],
            "ids": [conflict.id for conflict in conflicts],
            "tokens": [{"id": c.id, first: c.first, second: c.second} for c in conflicts[:EXAMPLES_KEPT]],
        },
    )


def _slots(tokens: list[tuple[int, str | None]]) -> str:
    stated = sorted({(token_id, name) for token_id, name in tokens if name is not None})
    return listed([f"{token_id} is {quoted(name)}" for token_id, name in stated], 4)
