"""Added tokens have ids past the last SentencePiece piece.

tokenizer.model knows nothing of them. An engine that decodes with that file alone fails with "piece id is out of
range" as soon as the model generates one. Special tokens are usually skipped before decoding, so they are a note;
ordinary added words are a warning.

Healthy look-alike: T5's extra ids and the like, which the family's own class appends.
"""

from collections.abc import Iterator

from vocabdb.display import counted, id_ranges
from vocabdb.rules._subject import Report, Subject, token_evidence, token_list

ERROR_TEXTS = ("piece id is out of range", "Out of range: piece id", "Invalid id")


def check(subject: Subject) -> Iterator[Report]:
    for file, pieces in subject.vocabulary_files("sentencepiece")[:1]:
        beyond = [token for token in subject.tokenizer.added_tokens if token.id > pieces.highest_id]
        words = [token for token in beyond if token.kind == "added"]
        if not beyond or subject.tokenizer.format == "vocab.json":
            return
        shown = words or beyond
        count = pieces.settings.native["piece_count"]
        yield Report(
            "warning" if words else "note",
            f"{file.name} has {count:,} pieces, and {counted(len(shown), 'non-special added token' if words else 'special token')} "
            f"past them (ids {id_ranges(token.id for token in shown)}), such as {token_list(shown[:2])}.",
            hurts=f'Engines that decode with {file.name} alone: they fail with "piece id is out of range" '
            f"when the model generates one{'' if words else ', unless they skip special tokens'}.",
            fix="Decode with tokenizer.json or with the added tokens loaded, "
            f"or append them to {file.name} as USER_DEFINED pieces.",
            evidence=token_evidence(shown) | {"file": file.name, "pieces": count},
        )
