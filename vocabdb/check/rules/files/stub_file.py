"""A file of the tokenizer is a stand-in such as a git-LFS pointer, is cut off, or is absent.

A clone without git-LFS leaves a pointer of three lines. A download from a /blob/ address saves an HTML page,
and a refused one saves the error. Loaders then fail deep inside a parser, with no word of the file. `check` also asks
whether the checkpoints in a local folder are whole.

Healthy look-alike: Llama 3's tokenizer.model is tiktoken text despite its name, and pointers for weights
do not matter here.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.errors import UNKNOWN_VERSION
from vocabdb_ingest import Tokenizer

# Below this share of merges to tokens, the merges that BPE training must have made are looked for.
_FEW_MERGES = 0.95
_SAMPLED_TOKENS = 200


@rule(
    no_repair="The content is not in the folder.",
    hides={"error": ["encoding-fails"]},
)
def stub_file(context: RuleContext) -> Iterator[Finding]:
    too_new = [problem for problem in context.model_files.problems if problem.reason == UNKNOWN_VERSION]
    for problem in (
        *(each for each in context.model_files.problems if each not in too_new),
        *context.peers.broken_weights,
    ):
        cause, _, next_step = problem.message.rpartition("; ")
        yield finding(
            "error",
            f"{problem.file}: {cause or problem.message}.",
            hurts="Every loader that opens this file.",
            fix=f"{next_step[:1].upper()}{next_step[1:]}." if cause else "Download the file again.",
            evidence={"file": problem.file, "reason": problem.reason},
        )
    for file, _ in context.vocabulary_files("gguf"):
        if file.identity.size < (needed := file.details.least_size or 0):
            yield finding(
                "error",
                f"{file.name} is cut off: it has {file.identity.size:,} bytes, and its tensors end at {needed:,}.",
                hurts="Everyone: llama.cpp and Ollama refuse it.",
                fix="Download the file again.",
                evidence={"file": file.name, "reason": "cut-off"},
            )
    for file, tokenizer in context.vocabulary_files("vocab.json"):
        if tokenizer.merges is not None and _lacks_last_merges(tokenizer, len(tokenizer.merges.table)):
            name = next(f.name for f in context.model_files.files if f.format == "merges")
            yield finding(
                "error",
                f"{name} is cut off: it has {len(tokenizer.merges.table):,} merges "
                f"for the {tokenizer.size:,} tokens of {file.name}.",
                hurts="Everyone: it loads, and words are cut into smaller tokens than in training.",
                fix="Download the file again.",
                evidence={"file": name, "reason": "cut-off"},
            )
    if too_new:  # a file of an unknown version may be sound
        raise NotCheckedError(f"{too_new[0].file}: {too_new[0].message}")


def _lacks_last_merges(tokenizer: Tokenizer, merge_count: int) -> bool:
    """Return whether merges.txt seems to be cut off after `merge_count` merges, judging by the vocabulary.

    It does if nearly all the tokens past the last merge are two other tokens joined, as words added by hand seldom are.
    """
    names = tokenizer.vocabulary.table["token"]
    unmade = names[merge_count + 512 :]  # the alphabet has up to two spellings of each byte
    if not tokenizer.scheme.byte_level or len(unmade) < len(names) * (1 - _FEW_MERGES):
        return False
    known = set(names.to_pylist())
    sample = unmade.to_pylist()[:: max(1, len(unmade) // _SAMPLED_TOKENS)]
    joins = [any(name[:i] in known and name[i:] in known for i in range(1, len(name))) for name in sample]
    return sum(joins) >= 0.98 * len(sample) > 0
