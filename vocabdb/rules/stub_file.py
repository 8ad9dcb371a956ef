"""A file of the tokenizer is a stand-in, is cut off, or is absent.

A clone without git-LFS leaves a pointer of three lines. A download from a /blob/ address saves an HTML page,
and a refused one saves the error. Loaders then fail deep inside a parser, with no word of the file.

Healthy look-alike: Llama 3's tokenizer.model is tiktoken text despite its name, and pointers for weights
do not matter here.
"""

from collections.abc import Iterator

from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = (
    "model_proto->ParseFromArray",
    "could not parse ModelProto",
    "expected value at line 1 column 1",
    "Expecting value: line 1 column 1",
    "EOF while parsing",
    "Unterminated string starting at",
    "expected str, bytes or os.PathLike object, not NoneType",
    "TypeError: not a string",
    "Can't load tokenizer for",
)


def check(subject: Subject) -> Iterator[Report]:
    for problem in subject.bundle.problems:
        cause, _, next_step = problem.message.rpartition("; ")
        yield Report(
            "error",
            f"{problem.file}: {cause}.",
            hurts="Every loader that opens this file.",
            fix=f"{next_step[:1].upper()}{next_step[1:]}.",
            evidence={"file": problem.file, "reason": problem.reason},
        )
