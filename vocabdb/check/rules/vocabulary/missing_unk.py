"""The model names an unknown token that is not in its vocabulary.

The file loads, and encoding fails at the first character that has no token. An added token of that name does not help,
since the BPE, WordPiece or Unigram model looks only in its own entries. Where every byte has a token this cannot
happen, and the finding is a warning. A speech alphabet needs its word delimiter in the same way: transformers gives
None as the id of a character that it lacks.

Healthy look-alike: byte-level models, which name none.
"""

from collections.abc import Iterator

import pyarrow.compute as pc

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.vocabulary.missing_bytes import occurs_in_utf8
from vocabdb.edits.draft import Edit
from vocabdb.edits.stages import set_fields
from vocabdb.text import quoted
from vocabdb_ingest import Tokenizer


@rule(
    no_repair="A new token needs a trained embedding row.",
    hides={"error": ["encoding-fails"]},
    repairs=("ids",),
)
def missing_unk(context: RuleContext) -> Iterator[Finding]:
    for file, own in context.vocabulary_files():
        tokenizer = context.tokenizer if file.is_primary else own
        if fault := _fault(tokenizer):
            config = tokenizer.pipeline.model.config
            can_fail = _can_meet_unknown_text(tokenizer)
            yield finding(
                "error" if can_fail else "warning",
                f"{file.name} {fault}.",
                hurts="Everyone: loading fails, or encoding does on any text that has no token."
                if can_fail
                else "Tools that look the token up. Encoding works, since bytes cover all text.",
                fix="Name a token that is in the vocabulary, or add this one to it.",
                evidence={"file": file.name, "unk_token": config.get("unk_token"), "unk_id": config.get("unk_id")},
                edit=_repair(file.name, tokenizer, context) if own.states_pipeline else None,
            )
            break
    yield from _missing_delimiter(context)


def _missing_delimiter(context: RuleContext) -> Iterator[Finding]:
    primary = context.model_files.primary
    named = context.model_files.role("word_delimiter")
    if context.embeds_tokens or primary.format != "vocab.json" or primary.tokenizer is None:
        return
    if named and named.token and not primary.tokenizer.ids_of([named.token, " "]):
        yield finding(
            "warning",
            f"{primary.name} has no entry for its word delimiter, {quoted(named.token)}.",
            hurts="Everyone who trains on text of several words: a space gets no id, or one that the model lacks.",
            fix="Name the alphabet's own delimiter as word_delimiter_token, or add one before training.",
            evidence={"file": primary.name, "key": "word_delimiter_token", "tokens": [named.token]},
        )


def _fault(tokenizer: Tokenizer) -> str | None:
    config = tokenizer.pipeline.model.config
    name, position = config.get("unk_token"), config.get("unk_id")
    if tokenizer.format == "sentencepiece":
        return "has no piece of the type UNKNOWN" if name is None else None
    if tokenizer.settings.engine != "tokenizers":
        return None
    entries = tokenizer.model_entries
    if isinstance(position, int) and not 0 <= position < len(entries):
        return f"names id {position} as its unknown token, but has only {len(entries):,} entries"
    if tokenizer.states_pipeline and tokenizer.algorithm == "Unigram" and position is None:
        return None if tokenizer.scheme.byte_level else "is a Unigram model with no unk_id"
    # Some converters write an empty name where they mean none.
    is_named = isinstance(name, str) and (name or _can_meet_unknown_text(tokenizer))
    if is_named and not pc.any(pc.equal(entries["token"], name)).as_py():
        return f"has no entry for its unknown token, {quoted(str(name))}"
    return None


def _can_meet_unknown_text(tokenizer: Tokenizer) -> bool:
    covers_all = tokenizer.scheme.covers_bytes and not any(map(occurs_in_utf8, tokenizer.missing_bytes))
    return not (covers_all and tokenizer.algorithm == "BPE" and tokenizer.settings.engine == "tokenizers")


def _repair(file: str, tokenizer: Tokenizer, context: RuleContext) -> Edit | None:
    """Return the edit that sets the unknown token in tokenizer.json to the one that the model's config names.

    If the vocabulary lacks that token too, the edit unsets the unknown token, provided that bytes cover all text.
    Otherwise there is no repair, and the result is None.
    """
    named = context.model_files.role("unk")
    is_entry = named is not None and named.token in tokenizer.model_entries["token"].to_pylist()
    if not is_entry and _can_meet_unknown_text(tokenizer):
        return None
    name, token_id = (named.token, named.id) if named and is_entry else (None, None)
    return set_fields(file, {"unk_id": token_id} if tokenizer.algorithm == "Unigram" else {"unk_token": name}, "model")
