"""An added token is not recognised in running text.

With `normalized: true`, the normalizer is applied to the token too. A normalizer that prepends `▁` turns
`<|end|>` into `▁<|end|>`, which matches only after a space, so `done<|end|>` is cut into plain pieces.
A fine-tune on such text never sees its own stop token.

Healthy look-alike: NeoX's runs of spaces, which NFC leaves alone. Where only the base model's own control
tokens are affected, as in Llama 2, the finding is a note: the post-processor adds those by id.
"""

from collections.abc import Iterator

from vocabdb.display import counted, quoted
from vocabdb.rules._subject import Report, Subject, token_evidence, token_list
from vocabdb_ingest.tokenizer import LayerToken

ERROR_TEXTS = ("token is split", "eos token is not", "never stops generating", "does not stop")


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    suspects = [token for token in tokenizer.added_tokens if token.normalized]
    if not suspects or tokenizer.format != "tokenizer.json" or not tokenizer.pipeline.section("normalizer"):
        return
    encoded = subject.skeleton.encode_each([_in_running_text(token) for token in suspects])
    added_ids = {token.id for token in tokenizer.added_tokens}
    # If another added token matches instead, the two are twins after normalising, and the text is still cut out.
    unmatched = [token for token, ids in zip(suspects, encoded, strict=True) if added_ids.isdisjoint(ids)]
    new = [token for token in unmatched if not (token.in_model and token.special and token.id < 3)]
    if shown := new or unmatched:
        text = _in_running_text(shown[-1])
        yield Report(
            "warning" if new else "note",
            f"The normalizer changes {counted(len(shown), 'added token')} with `normalized: true`, "
            f"{token_list(shown)}, so {quoted(text)} is encoded without id {shown[-1].id}.",
            hurts="Anyone who writes these tokens into text, as chat templates and training data do.",
            fix='Set "normalized": false on them in tokenizer.json and tokenizer_config.json.',
            evidence=token_evidence(shown) | {"text": text},
        )


def _in_running_text(token: LayerToken) -> str:
    text = token.bytes.decode()
    return f"word {text} word" if token.single_word else f"word{text}word"
