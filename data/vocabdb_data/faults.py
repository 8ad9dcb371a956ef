"""Five reported tokenizer faults, each with the example model that shows it and the rules that find it.

scripts/make_examples.py builds the example models.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    example: str
    symptom: str  # in a few words, since `demo` gives each fault one line
    rules: tuple[str, ...]


FAULTS = (
    Fault("example/merges-as-pairs", '"untagged enum ModelWrapper"', ("needs-newer-library",)),
    Fault("example/base", '"Duplicate word in vocabulary"', ("duplicate-bytes",)),
    Fault("example/added-words", '"piece id is out of range"', ("added-beyond-sentencepiece",)),
    Fault("example/no-spaces", "Spaces vanish", ("leading-space-mismatch", "files-disagree")),
    Fault("example/wrong-weights", "Nonsense, and no error", ("wrong-tokenizer",)),
)
