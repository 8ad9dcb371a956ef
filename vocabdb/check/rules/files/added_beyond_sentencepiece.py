"""Added tokens have ids past the last SentencePiece piece.

tokenizer.model knows nothing of them. An engine that decodes with that file alone fails with "piece id is
out of range" as soon as the model generates one. Special tokens are usually skipped before decoding, so they
are a note; ordinary added words are a warning.

Healthy look-alike: T5's extra ids and the like, which the family's own class appends.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.draft import Draft, edit
from vocabdb.edits.writers.sentencepiece import marked, pieces_of
from vocabdb.text import counted, id_ranges, listed, quoted


@rule(
    no_repair="SentencePiece cannot hold these ids.",
    repairs=("ids", "special-ids"),
)
def added_beyond_sentencepiece(context: RuleContext) -> Iterator[Finding]:
    sources = context.vocabulary_files("sentencepiece")
    # Beside vocab.json, as in Marian, SentencePiece only cuts the text and numbers nothing.
    if not sources or context.tokenizer.format == "vocab.json":
        return
    file, pieces = sources[0]
    beyond = context.tokenizer.tokens_from(pieces.highest_id + 1)
    words = beyond.filter(pc.is_in(beyond["kind"], pa.array(["added", "normal", "byte"])))
    shown = words or beyond
    if not shown:
        return
    ids = shown["id"].to_pylist()
    names = shown["token"][:EXAMPLES_KEPT].to_pylist()
    count = pieces.settings.native["piece_count"]
    tokens = counted(len(ids), "non-special added token" if words else "special token")
    examples = [f"{quoted(name)} ({token_id})" for name, token_id in zip(names[:2], ids, strict=False)]
    yield finding(
        "warning" if words else "note",
        f"{file.name} has only {count:,} pieces, so it cannot decode {tokens} with higher ids "
        f"({id_ranges(ids)}), such as {listed(examples)}.",
        hurts=f'Engines that decode with {file.name} alone: they fail with "piece id is out of range" '
        f"when the model generates one{'' if words else ', unless they skip special tokens'}.",
        fix="Decode with tokenizer.json or with the added tokens loaded, "
        f"or append them to {file.name} as USER_DEFINED pieces.",
        evidence={"file": file.name, "pieces": count, "ids": ids, "tokens": names},
        edit=None if pieces.settings.id_offset else _append(file.name),
    )


@edit
def _append(draft: Draft, file: str) -> None:
    wanted = marked(pieces_of(draft.tokenizer))
    with draft.pieces(file) as model:
        for name, piece_type in wanted[len(model.pieces) :]:
            model.pieces.add(piece=name, score=0.0, type=piece_type)
