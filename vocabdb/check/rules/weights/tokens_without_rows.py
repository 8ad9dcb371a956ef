"""Some token ids lie past the last row of the embedding.

Tokens were added and the embedding was not resized. The model crashes when such a token occurs: at once, if
it is BOS, EOS, pad, unknown or part of the chat template (an error), and otherwise when a text holds it (a
warning). The special tokens that a tokenizer class appends by itself count too. llama.cpp refuses such a GGUF.

Healthy look-alike: BOS and EOS in a CTC speech model, BART-CNN's `<mask>`, and image tokens that are
replaced before the lookup. These are notes.
"""

import re
from collections.abc import Iterator

from vocabdb.behaviour.diagnose import releases_of
from vocabdb.check.context import EXAMPLES_KEPT, RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.weights import rows_evidence
from vocabdb.loaders.protocol import Loaded
from vocabdb.text import counted, quoted

_NEVER_LOOKED_UP = re.compile(r"[<\[]\|?(mask|(image|video|audio)(_soft_token|_pad|_token)?)\|?[>\]]", re.IGNORECASE)


@rule(no_repair="New embedding rows need training, and vocabdb does not edit weights.")
def tokens_without_rows(context: RuleContext) -> Iterator[Finding]:
    rows = context.model_files.embedding_rows
    tokenizer = context.tokenizer
    if rows is None:
        return
    if tokenizer.highest_id < rows:
        yield from _added_by_class(rows, context)
        return
    beyond = tokenizer.tokens_from(rows)
    names = dict(zip(beyond["id"].to_pylist(), beyond["bytes"].to_pylist(), strict=True))
    texts = {token_id: value.decode(errors="replace") for token_id, value in names.items()}
    used = [token_id for token_id, text in texts.items() if not _NEVER_LOOKED_UP.fullmatch(text)]
    if not context.embeds_tokens:
        used = [token_id for token_id in used if texts[token_id] not in ("<s>", "</s>")]
    essential = _essential_ids(context).intersection(used)
    severity: Severity = "error" if essential or tokenizer.format == "gguf" else "warning" if used else "note"
    shown = sorted(texts, key=lambda token_id: token_id not in essential)[:EXAMPLES_KEPT]
    examples = ", ".join(f"{quoted(texts[token_id])} ({token_id})" for token_id in shown[:3])
    yield finding(
        severity,
        f"The embedding has {rows:,} rows ({context.model_files.rows_source}), which leaves out "
        f"{counted(len(texts), 'token')}{', such as' if len(texts) > 3 else ':'} {examples}.",
        hurts={
            "error": "Everyone: llama.cpp refuses it."
            if tokenizer.format == "gguf"
            else "Everyone: the model crashes on a token that padding, stopping or the template needs.",
            "warning": "Anyone whose text holds one of them: the model crashes.",
            "note": "Only someone whose text holds the token: normally it never reaches the embedding.",
        }[severity],
        fix=f"Resize the embedding to {tokenizer.highest_id + 1:,} rows or more, or take those tokens out.",
        evidence=rows_evidence(context) | {"ids": list(texts), "tokens": [texts[i] for i in shown]},
    )


def _added_by_class(rows: int, context: RuleContext) -> Iterator[Finding]:
    beyond = {
        release: [t for t in loaded.added_tokens if t.id >= rows] for release, loaded in context.transformers.built
    }
    releases = [release for release, _ in context.transformers.built if beyond[release]]
    if not releases:
        return
    tokens = beyond[releases[0]]
    label = context.transformers.label(releases)
    is_everywhere = len(releases) == len(beyond)
    is_used = is_everywhere and not all(_NEVER_LOOKED_UP.fullmatch(token.token) for token in tokens)
    is_end = context.embeds_tokens and any(i >= rows for release in releases for i in _bos_and_eos_ids(release))
    severity: Severity = "warning" if is_used or is_end else "note"
    if is_end and (is_everywhere or context.transformers.named):
        severity = "error"
    yield finding(
        severity,
        f"In {label}, the class {releases[0].class_name} appends its own {token_list(tokens)}, "
        f"past the embedding's {rows:,} rows ({context.model_files.rows_source}).",
        hurts="Everyone who starts or ends a text with it, as for a perplexity or in training: the model crashes."
        if is_end
        else "Anyone whose text holds such a token, or who pads with it: the model crashes.",
        fix="In tokenizer_config.json, set that special token to a token of the vocabulary, or to null.",
        evidence=rows_evidence(context) | token_evidence(tokens) | {"releases": releases_of(releases)},
    )


def _bos_and_eos_ids(release: Loaded) -> list[int]:
    """Return the ids that `release` has for its BOS and EOS, and those that it puts around each text."""
    roles = release.special_ids() or {}
    named = [token_id for token_id in map(roles.get, ("bos_token", "eos_token")) if token_id is not None]
    before, after = release.tokenizer.pipeline.bos_and_eos() if release.tokenizer else ((), ())
    return [*named, *before, *after]


def _essential_ids(context: RuleContext) -> set[int]:
    claims = context.model_files.claims
    before, after = context.tokenizer.pipeline.bos_and_eos()
    roles = {c.id for c in claims if c.role in ("bos", "eos", "pad", "unk") and c.id is not None}
    in_template = {token.id for token in context.tokenizer.layer if context.in_template(token.token)}
    return roles | in_template | {*before, *after}
