"""The embedding has more rows than the tokenizer has ids.

Padding to a round size is normal, and a note: samplers must only be ready for an id that decodes to nothing. An odd
size, or a config that names the id of a spare row, suggests that tokens were added in training and the tokenizer was
not saved: a warning. A GGUF must fill up its list of tokens, as with `[PAD<id>]`, or llama.cpp refuses it: an error.

Healthy look-alike: Qwen2.5 has 151,665 ids in 152,064 rows, and Phi-3 has 32,011 in 32,064. Whisper's last 1,501
rows are its timestamps.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.weights import (
    is_mostly_another_vocabulary,
    keeps_rows_for_codes,
    rows_evidence,
    spare_rows,
)
from vocabdb_data.families import known_vocabularies
from vocabdb_data.llama_cpp import llama_cpp


@rule(no_repair="The missing tokens are not in the files.")
def rows_without_tokens(context: RuleContext) -> Iterator[Finding]:
    spare = spare_rows(context)
    model_files = context.model_files
    if not spare or is_mostly_another_vocabulary(context):
        return
    rows = model_files.embedding_rows or 0
    facts = f"The embedding has {rows:,} rows ({model_files.rows_source}), {spare:,} more than there are ids"
    if _is_refused_by_llama_cpp(context):
        yield finding(
            "error",
            f"The embedding has {rows:,} rows ({model_files.rows_source}), and the list of tokens only "
            f"{len(context.tokenizer.tokens):,}, so llama.cpp refuses the file.",
            hurts="Everyone who loads it with llama.cpp or Ollama.",
            fix="Convert the model again, with the files that hold its added tokens beside it.",
            evidence=rows_evidence(context),
        )
    elif sign := _sign_of_loss(rows, spare, context):
        yield finding(
            "warning",
            f"{facts}. {sign}, so added tokens may have been lost.",
            hurts="Anyone whose prompt needs those tokens, and decoders when the model generates one.",
            fix="Get the tokenizer that training saved, with its added_tokens.json or tokenizer_config.json.",
            evidence=rows_evidence(context),
        )
    else:
        yield finding(
            "note",
            f"{facts}: {'padding' if _is_round(rows) else 'rows that the model keeps for its own use'}.",
            hurts="Samplers and converters that expect a token for every row.",
            fix=f"Mask the logits from id {rows - spare} on, and size tables by the rows.",
            evidence=rows_evidence(context),
        )


def _is_refused_by_llama_cpp(context: RuleContext) -> bool:
    primary = context.model_files.primary
    if not primary.details.has_embedding or primary.details.architecture not in llama_cpp().architectures:
        return False
    listed = len(context.tokenizer.tokens)  # with the `[PAD<id>]` tokens that fill up the list
    return context.model_files.embedding_rows == primary.details.embedding_rows != listed


def _is_round(rows: int) -> bool:
    return rows % 8 == 0 or rows % 100 == 0


def _sign_of_loss(rows: int, spare: int, context: RuleContext) -> str | None:
    is_customary = any((known.ids, known.rows) == (rows - spare, rows) for known in known_vocabularies())
    if is_customary or keeps_rows_for_codes(context) or context.has_unlisted_tokens:
        return None
    for claim in context.model_files.claims:
        if claim.by_id and rows - spare <= (claim.id or 0) < rows:
            return f"{claim.claimed_by} uses one of them, {claim.id}, as {claim.role}_token_id"
    return None if _is_round(rows) else "The number of rows is not a round one"
