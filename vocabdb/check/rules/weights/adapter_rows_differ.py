"""An adapter was saved with an embedding of another size than its base model's.

Tokens were added in training, and the base was resized for them. Whoever loads the adapter onto the base as it is
published gets "size mismatch", until they resize it in the same way. The base is found by `--against`, by its path, by
its stored name, or on the Hub. An adapter that has new tokens and saved no embedding is reported by
`tokens-without-rows`.

Healthy look-alike: new tokens that fit into the base's spare rows, which had no token.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule


@rule(no_repair="It is the base that must be resized, and weights are not edited.")
def adapter_rows_differ(context: RuleContext) -> Iterator[Finding]:
    peers = context.peers
    if peers.lacks_base:
        raise NotCheckedError(peers.lacks_base)
    own, file = peers.adapter_rows or (None, "")
    rows = peers.base_model.model_files.embedding_rows if peers.base_model else None
    if peers.base_model and own and rows and own != rows:
        yield finding(
            "warning",
            f"The embedding in {file} has {own:,} rows, and that of its base {peers.base_model.name} has {rows:,}, "
            "so the base must be resized before the adapter is loaded.",
            hurts="Everyone who loads it with PeftModel.from_pretrained, merges it or serves it.",
            fix=f"Call model.resize_token_embeddings({own}) on the base first, or publish the merged model.",
            evidence={"file": file, "rows": own, "base_rows": rows},
        )
