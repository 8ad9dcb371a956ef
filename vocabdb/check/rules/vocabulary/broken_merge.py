"""A BPE merge is malformed, or its parts or its result are not in the vocabulary.

This follows from pruning a vocabulary without its merges, or from pairing vocab.json with another model's merges.txt.
tokenizers refuses the file or panics; before 0.20 its message names only the enum ModelWrapper.

Healthy look-alike: the `#version` line, and several merges that make one token.
"""

from collections.abc import Iterator

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.vocabulary import drop_merges
from vocabdb.encode.engines.merges import BrokenMerge, broken_merges
from vocabdb.text import counted, quoted
from vocabdb_ingest import Tokenizer


@rule(
    error_texts=(
        "out of vocabulary",
        "Merges text file invalid",
        "Error while initializing BPE",
        "data did not match any variant of untagged enum ModelWrapper",
        "cannot find tokenizer merges",
        "range end index",
        "merges.txt",
        "Bad merges",
        "slice index starts at",
    ),
    symptoms=(
        "merges refer to a token that is not in the vocab",
        "fails after pruning or editing the vocabulary",
    ),
    hides={"error": ["encoding-fails"]},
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
