"""A merge is malformed, or its parts or its result are not in the vocabulary.

This follows from pruning a vocabulary without its merges, or from pairing vocab.json with another model's
merges.txt. tokenizers refuses the file or panics; before 0.20 its message is the one for ModelWrapper.

Healthy look-alike: the `#version` line, and several merges that make one token.
"""

from collections.abc import Iterator

from vocabdb.display import counted, quoted
from vocabdb.engines.merge_faults import broken_merges
from vocabdb.rules._subject import EXAMPLES_KEPT, Report, Subject

ERROR_TEXTS = (
    "out of vocabulary",
    "Merges text file invalid",
    "Error while initializing BPE",
    "data did not match any variant of untagged enum ModelWrapper",
    "cannot find tokenizer merges",
)


def check(subject: Subject) -> Iterator[Report]:
    # fairseq's codes spell word ends in another way than its dictionary does.
    for file, tokenizer in subject.vocabulary_files("tokenizer.json", "vocab.json", "gguf"):
        if broken := broken_merges(tokenizer):
            first = broken[0]
            merge = quoted(first.left if first.right is None else f"{first.left} {first.right}")
            why = (
                "is not two parts"
                if first.missing is None
                else f"needs {quoted(first.missing)}, which is no token"
            )
            yield Report(
                "error",
                f"{file.name} has {counted(len(broken), 'broken merge')}: merge {first.rank}, {merge}, {why}.",
                hurts="Everyone: the tokenizer does not load.",
                fix="Remove those merges, or restore the tokens that they need.",
                evidence={"file": file.name, "merges": [vars(merge) for merge in broken[:EXAMPLES_KEPT]]},
            )
