"""Two files of one model disagree on its tokens, or on how a text is cut into them.

Each loader trusts another file: transformers takes tokenizer.json, llama.cpp's converter and slow tokenizers take
tokenizer.model. The same prompt then reaches the model as different ids. An id with two tokens is an error. It is a
warning if one file omits a token that another declares, has thousands of tokens more than the other, or encodes
ordinary words differently.

Healthy look-alike: families such as XLM-R, whose ids are offset from SentencePiece's. A reserved or control token that
one file merely renames is a warning.
"""

from collections.abc import Iterator
from itertools import combinations

from vocabdb.behaviour.diagnose import renumbered
from vocabdb.check.context import EXAMPLES_KEPT, RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.files.siblings import compare_siblings
from vocabdb.check.rules.vocabulary.conflicts import (
    Conflict,
    against_declarations,
    between_declarations,
    between_vocabularies,
)
from vocabdb.edits.added import declare
from vocabdb.edits.draft import Edit
from vocabdb.edits.vocabulary import remake, set_names
from vocabdb.text import counted, id_ranges, listed, quoted
from vocabdb_ingest import TOKENIZER_CONFIG, Declaration

Slot = tuple[int, str | None]  # an id, and a file's token for it
# These number something else: Marian's .spm files only cut text, and a fairseq dictionary may list BPE ids.
_UNRELATED = ({"vocab.json", "sentencepiece"}, {"fairseq"})


@rule(
    no_repair="Each file lacks a special token that the chat template uses.",
    repairs=("ids", "bos-eos", "special-ids", "decode", "chat", "stops"),
)
def files_disagree(context: RuleContext) -> Iterator[Finding]:
    reported: set[int] = set()
    by_ids = list(_by_ids(context, reported))
    yield from by_ids
    yield from _by_omission(context, reported)
    yield from _by_numbering(context, reported)
    if any(found.severity == "error" for found in by_ids):
        return
    primary, own = context.vocabulary_files()[0]
    for file, other in context.vocabulary_files("sentencepiece", "vocab.json", "vocab.txt", "tokenizer.json"):
        if not file.is_primary and not any(kind <= {primary.format, file.format} for kind in _UNRELATED):
            yield from compare_siblings(primary.name, own, file.name, other)


def _by_omission(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    file, own = context.vocabulary_files()[0]
    if not own.states_pipeline:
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
            evidence={**token_evidence(omitted), "files": [file.name, str(omitted[0].declared_in)], "text": text},
            edit=declare(omitted),
        )


def _by_numbering(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    """Yield findings for added tokens that transformers drops, or gives other ids than the files state.

    transformers takes the added tokens from tokenizer_config.json, and numbers them in turn from the end of the
    vocabulary. `reported` holds the ids that earlier findings cover.
    """
    diagnosis = context.transformers
    for mismatch in (found for found in diagnosis.mismatches if found.cause == "numbering"):
        moved = renumbered(context.tokenizer, mismatch.loaded[0].tokenizer or context.tokenizer)
        name, stated, loaded = moved[0]
        if stated in reported and not diagnosis.named:
            continue
        label = diagnosis.label(mismatch.loaded)
        is_lost = loaded is None
        yield finding(
            "error" if diagnosis.named and not diagnosis.is_unanimous(mismatch) else "warning",
            f"added_tokens_decoder in {TOKENIZER_CONFIG} omits {counted(len(moved), 'added token')}, "
            f"so in {label} {quoted(name)} ({stated}) is cut into pieces."
            if is_lost
            else f"The added tokens in {TOKENIZER_CONFIG} leave gaps between their ids. In {label} they are closed, "
            f"so {quoted(name)} gets the id {loaded}, not {stated}.",
            hurts=f"Everyone on {label} whose text holds such a token.",
            fix="List every added token in added_tokens_decoder, and fill each gap with a placeholder token.",
            evidence={
                "files": [TOKENIZER_CONFIG],
                "ids": [token_id for _, token_id, _ in moved],
                "tokens": [each for each, _, _ in moved[:EXAMPLES_KEPT]],
                **diagnosis.example(mismatch)[1],
            },
            edit=declare([token for token in context.tokenizer.added_tokens if token.declared_id is not None]),
        )


def _by_ids(context: RuleContext, reported: set[int]) -> Iterator[Finding]:
    files = context.vocabulary_files()
    for (first_file, first), (second_file, second) in combinations(files, 2):
        formats = {first.format, second.format}
        is_comparable = not any(kind <= formats for kind in _UNRELATED)
        if is_comparable and (first_file.is_primary or files[0][1].format == "fairseq"):
            conflicts = between_vocabularies(first, second)
            yield from _disagreement(first_file.name, second_file.name, conflicts, reported, context)
    by_file: dict[str, list[Declaration]] = {}
    for declaration in context.model_files.declarations:
        by_file.setdefault(declaration.file, []).append(declaration)
    for name, declarations in by_file.items():
        conflicts = against_declarations(files[0][1], declarations)
        yield from _disagreement(files[0][0].name, name, conflicts, reported, context)
    for first_name, second_name in combinations(by_file, 2):
        conflicts = between_declarations(by_file[first_name], by_file[second_name])
        yield from _disagreement(first_name, second_name, conflicts, reported, context)


def _disagreement(
    first: str, second: str, conflicts: list[Conflict], reported: set[int], context: RuleContext
) -> Iterator[Finding]:
    """Yield one finding for the ids to which the files `first` and `second` give different tokens, if there are any.

    Ids in `reported` are skipped and the new ones are added to it, so that a third file which agrees with one of the
    two causes no further finding.
    """
    conflicts = sorted((c for c in conflicts if c.id not in reported), key=lambda c: not c.is_error)
    reported.update(conflict.id for conflict in conflicts)
    if not conflicts:
        return
    is_error = conflicts[0].is_error
    ids = counted(len(conflicts), "id" if is_error else "reserved or control id")
    in_first, in_second = _sides_of(conflicts[:2])
    numbers = id_ranges(conflict.id for conflict in conflicts)
    yield finding(
        "error" if is_error else "warning",
        f"{first} and {second} {'disagree on' if is_error else 'have different names for'} {ids} ({numbers}). "
        f"In {first}, {_slots(in_first)}. In {second}, {_slots(in_second)}.",
        hurts="Anyone who loads the file that the weights were not trained with."
        if is_error
        else "Tools that read only one of the files: they encode the other's special tokens as plain text.",
        fix="Keep the file that matches the weights, usually the base model's, and make the other from it.",
        evidence={
            "files": [first, second],
            "ids": [conflict.id for conflict in conflicts],
            "tokens": [{"id": c.id, first: c.first, second: c.second} for c in conflicts[:EXAMPLES_KEPT]],
        },
        by_trust=_choices(first, second, conflicts, context),
    )


def _sides_of(conflicts: list[Conflict]) -> tuple[list[Slot], list[Slot]]:
    """Return the tokens that the first file has in `conflicts`, each with its id, and those that the second has."""
    in_first: list[Slot] = []
    in_second: list[Slot] = []
    for conflict in conflicts:
        in_first.append((conflict.id, conflict.first))
        in_second.append((conflict.id, conflict.second))
        if conflict.moved:
            name, first_id, second_id = conflict.moved
            in_first.append((first_id, name))
            in_second.append((second_id, name))
    return in_first, in_second


def _choices(first: str, second: str, conflicts: list[Conflict], context: RuleContext) -> dict[str, Edit]:
    """Return the edit that follows each file. One that lacks a marker of the template cannot be the one to follow."""
    renamed = [conflict for conflict in conflicts if conflict.is_spare and not conflict.moved]
    choices = {}
    if not any(context.in_template(conflict.second or "") for conflict in renamed):
        choices[first] = _following(first, second, conflicts, context)
    if not any(context.in_template(conflict.first or "") for conflict in renamed):
        choices[second] = _following(second, first, conflicts, context)
    return choices


def _following(trusted: str, other: str, conflicts: list[Conflict], context: RuleContext) -> Edit:
    ids = {i for conflict in conflicts for i in (conflict.id, *(conflict.moved or ("",))[1:])}
    vocabularies = {file.name: tokenizer for file, tokenizer in context.vocabulary_files()}
    if trusted not in vocabularies:
        listed = (each for each in context.model_files.declarations if each.file == trusted)
        return set_names({each.id or 0: each.content for each in listed if each.id in ids}, keep=trusted)
    rows = vocabularies[trusted].rows_at(ids)
    if other in vocabularies and any(row["kind"] == "normal" for row in rows.values()):
        return remake(other, vocabularies[trusted])  # scores and merges must move with such tokens
    return set_names({token_id: vocabularies[trusted].name_at(token_id) or "" for token_id in rows}, keep=trusted)


def _slots(tokens: list[Slot]) -> str:
    stated = sorted({(token_id, name) for token_id, name in tokens if name is not None})
    return listed([f"{token_id} is {quoted(name)}" for token_id, name in stated], 4)
