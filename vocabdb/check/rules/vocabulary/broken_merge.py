"""A BPE merge is malformed or lost, or its parts or its result are not in the vocabulary.

This follows from pruning a vocabulary without its merges, or from pairing vocab.json with another model's merges.txt.
tokenizers refuses the file or panics; before 0.20 its message names only the enum ModelWrapper.

A lost merge raises no error: it leaves later merges with a part that no merge makes, and text takes more tokens than in
training. That is a warning, and so is a list that was cut short, where 5% of the tokens have no merge. The first merge
is lost when a program takes it for the `#version` line.

Healthy look-alike: the `#version` line, several merges that make one token, and merges that a converter listed for
every split of a token.
"""

from collections.abc import Iterator

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.vocabulary import drop_merges
from vocabdb.encode.engines.merges import BrokenMerge, LostMerge, broken_merges, lost_merges, unmade_tokens
from vocabdb.text import counted, quoted
from vocabdb_ingest import Tokenizer

_LEAST_UNMADE = 0.05  # of all tokens
_HURTS_IF_LOST = "Everyone whose text should use those tokens: it takes more, and other, tokens than in training."


@rule(
    no_repair="The files do not tell the lost merge's rank. `fix --trust MODEL` copies it from an intact model.",
    hides={"error": ["encoding-fails"], "lost": ["unreachable-token"]},
    repairs=("ids",),
)
def broken_merge(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("tokenizer.json", "vocab.json", "gguf"):
        if _spells_merges_as_tokens(tokenizer) and (broken := broken_merges(tokenizer)):
            name = _merges_file(context) if tokenizer.format == "vocab.json" else file.name
            yield finding(
                "error",
                f"{name} has {counted(len(broken), 'broken merge')}: {_described(broken[0])}.",
                hurts="Everyone: llama.cpp cuts such text into other tokens than training did."
                if tokenizer.format == "gguf"
                else "Everyone: the tokenizer does not load.",
                fix="Remove those merges, or restore the tokens that they need.",
                evidence={"file": name, "merges": [vars(merge) for merge in broken[:EXAMPLES_KEPT]]},
                edit=drop_merges(name, {merge.rank for merge in broken}),
            )
        elif file.is_primary and tokenizer.merges is not None and _spells_merges_as_tokens(tokenizer):
            name = _merges_file(context) if tokenizer.format == "vocab.json" else file.name
            if lost := lost_merges(context.tokenizer):
                yield _lost(lost, name)
            elif unmade := unmade_tokens(context.tokenizer, _LEAST_UNMADE):
                yield _cut_short(unmade, name)


def _cut_short(unmade: list[str], file: str) -> Finding:
    return finding(
        "warning",
        f"No merge in {file} makes {counted(len(unmade), 'token')}, such as {quoted(unmade[0])}: "
        "the list of merges was cut short, or tokens were put in without theirs.",
        hurts=_HURTS_IF_LOST,
        fix=f"Get {file} again from the model's source. Give new words as added tokens, or with merges.",
        evidence={"file": file, "count": len(unmade), "tokens": unmade[:EXAMPLES_KEPT]},
        kind="lost",
    )


def _lost(lost: list[LostMerge], file: str) -> Finding:
    first = lost[0]
    merge = f"the merge {quoted(' '.join(first.parts))}" if first.parts else "the merge that makes it"
    return finding(
        "warning",
        f"No merge in {file} makes {quoted(first.token)} ({first.id}), so {counted(first.needed_by, 'later merge')} "
        f"can never apply: {merge} is lost." + (f" So are {len(lost) - 1:,} more." if lost[1:] else ""),
        hurts=_HURTS_IF_LOST,
        fix=f"Get {file} again from the model's source, or put {merge} back in its place.",
        evidence={
            "file": file,
            "ids": [each.id for each in lost],
            "merges": [vars(each) for each in lost[:EXAMPLES_KEPT]],
        },
        kind="lost",
    )


def _spells_merges_as_tokens(tokenizer: Tokenizer) -> bool:
    """Return whether the merges are spelled as the vocabulary's tokens are, so that they can be checked against it.

    Classes such as XLM and FSMT prune or respell their vocabulary, and GGUF respells spaces in merges.
    """
    if tokenizer.states_pipeline:
        return True
    return tokenizer.scheme.byte_level or (tokenizer.format != "gguf" and not tokenizer.settings.cannot_encode)


def _merges_file(context: RuleContext) -> str:
    return next(file.name for file in context.model_files.files if file.format == "merges")


def _described(merge: BrokenMerge) -> str:
    spelled = quoted(merge.left if merge.right is None else f"{merge.left} {merge.right}")
    why = "is not two parts" if merge.missing is None else f"needs {quoted(merge.missing)}, which is no token"
    return f"merge {merge.rank}, {spelled}, {why}"
