"""The model names an unknown token that is not in its vocabulary.

The file loads, and encoding fails at the first character that has no token. An added token of that name does
not help, since the model looks only in its own entries. Where every byte has a token this cannot happen,
and the finding is a note.

Healthy look-alike: byte-level models, which name none.
"""

from collections.abc import Iterator

import pyarrow.compute as pc

from vocabdb.display import quoted
from vocabdb.rules._subject import Report, Subject
from vocabdb.rules.missing_bytes import occurs_in_utf8

ERROR_TEXTS = (
    "Missing [UNK] token from the vocabulary",
    "Unk token",
    "not found in the vocabulary",
    "Encountered an unknown token but `unk_id` is missing",
    "UnkIdNotInVocabulary",
    "unk is not defined",
)


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    config, entries = tokenizer.pipeline.model.config, tokenizer.model_entries
    name, position = config.get("unk_token"), config.get("unk_id")
    if tokenizer.settings.engine != "tokenizers":
        return
    if isinstance(position, int) and not 0 <= position < len(entries):
        named, is_needed = f"id {position}", True
    elif isinstance(name, str) and not pc.any(pc.equal(entries["token"], name)).as_py():
        covers_all = tokenizer.scheme.covers_bytes and not any(map(occurs_in_utf8, tokenizer.missing_bytes))
        named, is_needed = quoted(name), not (covers_all and tokenizer.algorithm == "BPE")
    else:
        return
    file = subject.bundle.primary.name
    yield Report(
        "error" if is_needed else "note",
        f"{file} names {named} as its unknown token, and the model's vocabulary has no such entry.",
        hurts="Everyone: encoding fails on any text that needs it."
        if is_needed
        else "Nobody: every byte has a token.",
        fix="Name a token that is in the vocabulary, or add this one to it.",
        evidence={"file": file, "unk_token": name, "unk_id": position},
    )
