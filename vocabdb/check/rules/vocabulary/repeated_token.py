"""A vocabulary file holds the same token twice, or gives one id to two tokens.

For a repeated spelling, loaders keep the last id, so the earlier one can be generated but never encoded: a warning.
Where two tokens share an id, one of them is hidden and decodes as the other: an error. So is a repeated spelling in
SentencePiece or a GGUF, since sentencepiece and llama.cpp refuse the file.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.vocabulary.conflicts import assumed_ids
from vocabdb.edits.vocabulary import blank
from vocabdb.text import counted, listed, quoted
from vocabdb_ingest import Tokenizer, drop_ids, ids_by_repeated_value, positions_of, rows_with


@rule(
    no_repair="The files do not tell which of the tokens the id was trained as.",
    hides={"error": ["encoding-fails"]},
    repairs=("special-ids",),
)
def repeated_token(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files():
        if hidden := _hidden(tokenizer) or (file.is_primary and _under_special_tokens(tokenizer, context)):
            yield _hidden_finding(file.name, context.tokenizer if file.is_primary else tokenizer, hidden)
        if repeats := _repeats(tokenizer):
            yield _repeats_finding(file.name, tokenizer, repeats)


def _hidden_finding(file: str, tokenizer: Tokenizer, hidden: list[tuple[str, int]]) -> Finding:
    examples = [f"{quoted(t)} shares id {i} with {quoted(tokenizer.name_at(i) or '')}" for t, i in hidden[:3]]
    return finding(
        "error",
        f"{file} hides {counted(len(hidden), 'token')} behind another's id: {listed(examples)}.",
        hurts="Everyone: the two texts reach the model as one, and only one of them comes back.",
        fix="Give each token an id of its own, and leave no holes for added tokens to fall into.",
        evidence={"file": file, "ids": [i for _, i in hidden], "tokens": [token for token, _ in hidden]},
    )


def _repeats_finding(file: str, tokenizer: Tokenizer, repeats: dict[str, list[int]]) -> Finding:
    examples = [f"{quoted(token)} (ids {listed([*map(str, ids)])})" for token, ids in repeats.items()]
    # A file that loads keeps the id that it gives now. In one that does not, the repeat was appended by mistake.
    refuser = tokenizer.library if tokenizer.library in ("sentencepiece", "llama.cpp") else None
    spares = [ids[1:] if refuser else ids[:-1] for ids in repeats.values()]
    return finding(
        "error" if refuser else "warning",
        f"{file} repeats {counted(len(repeats), 'spelling')}: {listed(examples, 2)}.",
        hurts=f"Everyone: {refuser} refuses the file."
        if refuser
        else "Fine-tuners and converters: only the last id is ever encoded, and sizes come out short.",
        fix=f"Rename the {'later' if refuser else 'earlier'} entries to placeholders. "
        "Deleting a line would shift every later id.",
        evidence={
            "file": file,
            "ids": [token_id for ids in repeats.values() for token_id in ids],
            "tokens": list(repeats)[:EXAMPLES_KEPT],
        },
        edit=blank(file, *spares),
    )


def _hidden(tokenizer: Tokenizer) -> list[tuple[str, int]]:
    added = {token.id: token.token for token in tokenizer.layer if not token.in_model}
    entries = tokenizer.model_entries
    covered = entries.filter(pc.is_in(entries["id"], pa.array(list(added), pa.int32()))).to_pylist()
    shared = [(lost.token, lost.id) for lost in tokenizer.shadowed if lost.cause == "shared-id"]
    return shared + [(row["token"], row["id"]) for row in covered if row["token"] != added[row["id"]]]


def _under_special_tokens(own: Tokenizer, context: RuleContext) -> list[tuple[str, int]]:
    """Return the letters of a speech alphabet, `own`, whose ids its class gives to the special tokens that it adds."""
    added = [] if context.embeds_tokens else [each for each in context.tokenizer.layer if each.declared_id is None]
    names = ((own.name_at(token.id), token) for token in added)
    return [(name, token.id) for name, token in names if name is not None and name != token.token]


def _repeats(tokenizer: Tokenizer) -> dict[str, list[int]]:
    lost = [entry for entry in tokenizer.shadowed if entry.cause == "repeated-key"]
    winners = tokenizer.ids_of(entry.token for entry in lost)
    repeats = {entry.token: [entry.id, winners.get(entry.token, entry.id)] for entry in lost}
    # Equal spellings have equal bytes, unless their kinds differ, so the search can stay among few rows.
    suspects = [i for group in tokenizer.duplicates for i in group.ids]
    suspects += [token.id for token in tokenizer.layer]
    tokens = drop_ids(tokenizer.tokens.select(["id", "token"]), assumed_ids(tokenizer)).combine_chunks()
    names = tokens["token"].take(positions_of(tokens, suspects)).to_pylist()
    repeats |= ids_by_repeated_value(rows_with(tokens, "token", names), "token")
    # llama.cpp gives each empty token a name of its own.
    return {token: ids for token, ids in repeats.items() if token or tokenizer.format != "gguf"}
