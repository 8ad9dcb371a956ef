"""An added token is not recognised in running text.

With `normalized: true`, the normalizer is applied to the token too. A normalizer that prepends `▁` turns
`<|end|>` into `▁<|end|>`, which matches only after a space, so `done<|end|>` is cut into plain pieces.
A fine-tune on such text never sees its own stop token.

Healthy look-alike: NeoX's runs of spaces, which NFC leaves alone. Where only the base model's own control
tokens are affected and no template spells them, as in Llama 2, it is a note: those get in by id.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.output.display import counted, quoted
from vocabdb_ingest import LayerToken

ERROR_TEXTS = ("token is split", "eos token is not", "never stops generating", "does not stop")


def check(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    suspects = [token for token in tokenizer.added_tokens if token.normalized]
    if not suspects or tokenizer.format != "tokenizer.json" or not tokenizer.pipeline.section("normalizer"):
        return
    encoded = context.skeleton.encode_each([_in_running_text(token) for token in suspects])
    cut_out = {token.id for token in tokenizer.added_tokens if token.kind != "unknown"}
    # If another added token matches instead, the two are twins after normalising, which does no harm.
    unmatched = [t for t, ids in zip(suspects, encoded, strict=True) if not {t.id, *cut_out}.intersection(ids)]
    written = [token for token in unmatched if _is_written_in_text(token, context)]
    if shown := written or unmatched:
        example = next((token for token in shown if token.id in context.stop_ids), shown[0])
        text = _in_running_text(example)
        yield finding(
            "warning" if written else "note",
            f"{counted(len(shown), 'added token has', 'added tokens have')} `normalized: true` and can be "
            f"missed in running text: {quoted(text)} is encoded without {token_list([example])}.",
            hurts="Anyone who writes these tokens into text, as chat templates and training data do.",
            fix='Set "normalized": false on them in tokenizer.json and tokenizer_config.json.',
            evidence=token_evidence(shown) | {"text": text},
        )


def _is_written_in_text(token: LayerToken, context: RuleContext) -> bool:
    """A base model's own BOS, EOS and unknown token get in by id, unless a chat template spells them."""
    roles = (context.model_files.role(role) for role in ("bos", "eos", "unk"))
    is_control = token.kind == "unknown" or any(claim and claim.id == token.id for claim in roles)
    is_control = is_control or token.token in ("<s>", "</s>")
    is_in_chat = context.conversation is not None and token.token in context.conversation.text[1:]
    return is_in_chat or not (token.in_model and is_control)


def _in_running_text(token: LayerToken) -> str:
    text = token.bytes.decode()
    return f"one {text} two" if token.single_word else f"one{text} two"
