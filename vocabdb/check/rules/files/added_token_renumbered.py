"""The loader gives an added token another id than its file declares.

The tokenizers library ignores the stored id. A token that is already in the vocabulary keeps its old id, and the others
are numbered on from the size of the vocabulary. So a gap, a repeat or a changed order shifts every later token off its
embedding row.
"""

from collections.abc import Iterator

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext, token_evidence
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import declare
from vocabdb.edits.draft import Edit
from vocabdb.edits.vocabulary import remake
from vocabdb.text import counted, listed, quoted
from vocabdb_ingest import LayerToken


@rule(
    no_repair="An added token cannot take an id that the vocabulary uses, or get a second one.",
    hides={"clash": ["special-id-mismatch"]},
    repairs=("ids", "bos-eos", "special-ids", "decode", "chat", "stops"),
)
def added_token_renumbered(context: RuleContext) -> Iterator[Finding]:
    moved = [token for token in context.tokenizer.added_tokens if token.declared_id not in (None, token.id)]
    if moved:
        examples = [f"{quoted(t.token)} is declared as {t.declared_id} and loads as {t.id}" for t in moved]
        yield finding(
            "error",
            f"{moved[0].declared_in} has {counted(len(moved), 'added token')} that the loader renumbers: "
            f"{listed(examples, 2)}.",
            hurts="Everyone, if the weights were trained with the declared ids; tools that trust the file.",
            fix="Fill the gap with placeholder tokens, and list the added tokens in id order.",
            evidence=token_evidence(moved)
            | {"file": moved[0].declared_in, "declared_ids": [t.declared_id for t in moved[:EXAMPLES_KEPT]]},
            by_trust=_choices(moved, context),
            kind="clash" if _collides(moved, context) else "",
        )


def _collides(moved: list[LayerToken], context: RuleContext) -> bool:
    """Return whether a renumbered added token clashes with the base vocabulary, so that it cannot have its declared id.

    It clashes if the vocabulary already uses that id, or already holds the token under another id.
    """
    held = set(context.tokenizer.model_entries["id"].to_pylist())
    return any(token.in_model or token.declared_id in held for token in moved)


def _choices(moved: list[LayerToken], context: RuleContext) -> dict[str, Edit]:
    file = str(moved[0].declared_in)
    if not _collides(moved, context):
        return {file: declare(moved)}
    sources = context.vocabulary_files("sentencepiece") if file == "tokenizer.json" else []
    return {source.name: remake(file, pieces) for source, pieces in sources}
